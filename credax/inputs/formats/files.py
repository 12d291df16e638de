"""Finding the files that a path or a name on the hub stands for, and reading each by its format."""

import re
import warnings
import zipfile
from collections.abc import Iterator, Mapping
from os import PathLike, fspath
from pathlib import Path
from typing import TextIO

from credax.errors import CredaxError, notify
from credax.inputs.fields.columns import header_score
from credax.inputs.formats.json_records import json_records
from credax.inputs.formats.tables import table_rows, workbook_rows
from credax.inputs.logs import inspect_ai, lighteval
from credax.inputs.rows import Origin, Row, excerpt
from credax.plumbing.run_files import QUESTIONS, written_by_a_run
from credax.plumbing.text import STANDARD_INPUT, open_text, start_of, unzipped

_JSON = (".jsonl", ".ndjson", ".json")
_TABLES = (".csv", ".tsv")
_WORKBOOKS = (".xlsx", ".xlsm")
_EVAL_LOG = ".eval"
_SPREADSHEETS = (".xls", ".xlsb", ".ods", ".numbers")
_ARCHIVES = (".zip", ".bz2", ".xz", ".zst", ".tar")
_SPLITS = ("train", "validation", "dev", "test")
_SHARD = re.compile(r"-\d{5}-of-\d{5}.*")
_HARNESS_SUMMARY = re.compile(r"results(_\d{4}-.*)?\.json")
_LOG_LISTINGS = ("logs.json", "listing.json", "eval-set.json")  # inspect_ai's, beside its logs
# Files that a folder of data holds for other ends, so that passing them over needs no notice.
_NOT_DATA = re.compile(r"(readme|licen[cs]e|notice).*|.*\.(md|py|png|jpe?g|gif|webp)", re.I)
_NAMED_IN_NOTICE = 10
_WRAPPERS = ("questions", "data", "rows", "records", "items", "examples")

_HUB_PREFIX = "hf://"
_NO_SUBSET = "data"
_HUB_NAMES = {
    "gsm8k": ("openai/gsm8k", "main"),
    "arc": ("allenai/ai2_arc", "ARC-Challenge"),
    "arc-challenge": ("allenai/ai2_arc", "ARC-Challenge"),
    "arc-easy": ("allenai/ai2_arc", "ARC-Easy"),
    "mmlu": ("cais/mmlu", "all"),
    "math500": ("HuggingFaceH4/MATH-500", _NO_SUBSET),
    "math-500": ("HuggingFaceH4/MATH-500", _NO_SUBSET),
    "gpqa": ("Idavidrein/gpqa", "gpqa_diamond"),
}
# Reversed, so that the first subset listed wins.
_REPOSITORIES = {name.lower(): (name, subset) for name, subset in reversed(_HUB_NAMES.values())}
_HUB_SUFFIXES = (".parquet", ".jsonl", ".jsonl.gz", ".json", ".csv", ".tsv")


def canonical_split(name: str) -> str:
    """One spelling for a split's name."""
    name = name.strip().lower()
    return "validation" if name in ("val", "valid") else name


def named_splits(path: Path) -> set[str]:
    """The split that a file's name starts or ends with, else the one that its folder is named."""
    words = re.split(r"[\W_]+", _SHARD.sub("", unzipped(path).stem).lower())
    if (words[0], words[-1]) == ("arc", "dev"):
        return {"dev", "validation"}  # ARC has one such split, and the hub renames it
    names = map(canonical_split, (words[-1], words[0], path.parent.name))
    return next(({name} for name in names if name in _SPLITS), set())


def is_of_split(row: Row, own_split: str | None, split: str) -> bool:
    """Whether a row belongs to `split`, by its own cell, or else by the file that it is in."""
    if own_split is not None:
        return canonical_split(own_split) == split
    if row.origin.split is not None:
        return row.origin.split == split
    path = row.origin.path
    if path is None or not (path.name.startswith(split) or named_splits(path)):
        raise CredaxError(
            f"{row.place}: cannot tell whether this is the split {split!r}, as neither the file's "
            "name nor a 'split' column says. Leave out --split to read all of it"
        )
    return True


def find_files(source: str | PathLike[str], split: str | None) -> list[Origin]:
    """The files of a path, folder or hub name, less those whose names show another split."""
    name = fspath(source)
    path = Path(name).expanduser()
    if name == STANDARD_INPUT and not path.exists():
        return [Origin("standard input", "stdin")]
    if not path.exists() or not name:
        if isinstance(source, str) and _is_hub_name(name):
            return _from_hub(name, split or "test")
        raise CredaxError(
            f"{name}: no such file or folder. Data sets on the Hugging Face hub are named "
            f"{', '.join(_HUB_NAMES)} or hf://OWNER/NAME:SUBSET"
        )
    files = _folder_files(path) if path.is_dir() else [path]
    splits_found = {min(splits) for splits in map(named_splits, files) if splits}
    if split is None and len(splits_found) > 1:
        split = "test"
        notify(f"{name} holds several splits: reading 'test'. Choose another with --split")
    if split is not None:
        files = [file for file in files if split in (named_splits(file) or {split})]
    return [Origin(str(file), _stem(file), file) for file in files]


def file_rows(origin: Origin, columns: Mapping[str, str]) -> Iterator[Row]:
    """The records of a file, read by its suffix, or else by its first character."""
    path = origin.path or Path(STANDARD_INPUT)
    suffix = _suffix(path)
    is_binary = suffix in (".parquet", _EVAL_LOG, *_WORKBOOKS)
    if suffix in _SPREADSHEETS:
        raise CredaxError(f"{origin.name}: {suffix} is not read; save the sheet as .xlsx or CSV")
    if suffix in _ARCHIVES or (is_binary and path != unzipped(path)):
        raise CredaxError(f"{origin.name}: archives are not read; unpack the file first")
    if suffix == ".parquet":
        yield from _parquet_rows(path, origin)
    elif suffix in _WORKBOOKS:
        yield from workbook_rows(origin, columns)
    elif suffix == _EVAL_LOG and zipfile.is_zipfile(path):
        yield from inspect_ai.eval_log_rows(origin)
    else:
        with open_text(path) as stream:
            start = start_of(stream).lstrip()
            if inspect_ai.is_json_log(start):
                yield from inspect_ai.json_log_rows(stream, origin)
            elif suffix in _JSON or (suffix not in _TABLES and start.startswith(("{", "["))):
                yield from _json_rows(stream, origin, columns)
            else:
                yield from table_rows(stream, origin, columns)


def _suffix(path: Path) -> str:
    return unzipped(path).suffix.lower()


def _folder_files(folder: Path) -> list[Path]:
    found = sorted(
        file for file in folder.rglob("*") if file.is_file() and not _is_by_product(file, folder)
    )
    files = _inputs_among(found)
    if not files and written_by_a_run(folder, folder / QUESTIONS):
        raise CredaxError(f"{folder} is a run's folder; its input is in {folder / QUESTIONS}")
    others = [
        file.relative_to(folder).as_posix()
        for file in sorted(set(found).difference(files))
        if not _NOT_DATA.fullmatch(file.name) and file.name not in _LOG_LISTINGS
    ]
    listed = ", ".join(others[:_NAMED_IN_NOTICE])
    if len(others) > _NAMED_IN_NOTICE:
        listed += f" and {len(others) - _NAMED_IN_NOTICE:,} more"
    passed_over = f"passed over {listed}. To read such a file, name it"
    if not files:
        suffixes = ", ".join((*_JSON, *_TABLES, ".parquet", ".xlsx", _EVAL_LOG))
        remark = f"; {passed_over}" if others else ""
        raise CredaxError(f"{folder}: the folder holds no {suffixes} files{remark}")
    if others:
        notify(f"{folder}: {passed_over}")
    return files


def _is_by_product(file: Path, folder: Path) -> bool:
    """Whether a program left a file in `folder`, so that it is passed over without a notice."""
    within = file.relative_to(folder)
    is_hidden = any(part.startswith((".", "~$")) for part in within.parts)
    is_also_unzipped = file != unzipped(file) and unzipped(file).is_file()  # by `gunzip -k`
    if is_hidden or is_also_unzipped or _HARNESS_SUMMARY.fullmatch(unzipped(file).name):
        return True
    return any(written_by_a_run(folder / parent, file) for parent in within.parents)


def _inputs_among(files: list[Path]) -> list[Path]:
    """Workbooks and .eval logs count only in a folder of their own.

    Beside other data, they are mostly its source or its results, and repeat its questions.
    """
    data = [file for file in files if _suffix(file) in (*_JSON, *_TABLES, ".parquet")]
    unlisted = [file for file in data if file.name not in _LOG_LISTINGS]
    if all(map(_is_json_log, unlisted)):
        logs = sorted(unlisted + [file for file in files if _suffix(file) == _EVAL_LOG])
        return logs or data or [file for file in files if _suffix(file) in _WORKBOOKS]
    return data


def _is_json_log(path: Path) -> bool:
    if _suffix(path) != ".json":
        return False
    with warnings.catch_warnings(action="ignore"), open_text(path) as stream:
        return inspect_ai.is_json_log(start_of(stream))


def _stem(path: Path) -> str:
    """The file's name, after its folder's where the name is only a split: "gsm8k-test"."""
    stem = lighteval.task_of(path) or _SHARD.sub("", unzipped(path).stem)
    if canonical_split(stem.partition(".")[0]) in _SPLITS:
        return f"{path.absolute().parent.name}-{stem}"
    return stem


def _json_rows(stream: TextIO, origin: Origin, columns: Mapping[str, str]) -> Iterator[Row]:
    """The objects of a file that holds them one after another, in a list, or under a key."""
    for number, (value, line, item) in enumerate(json_records(stream, origin.name)):
        listed = [(item, value)]
        may_wrap = number == 0 and item is None and isinstance(value, dict)
        if may_wrap and not header_score(list(value), columns):
            lists = (value[key] for key in _WRAPPERS if isinstance(value.get(key), list))
            listed = next((list(enumerate(each, 1)) for each in lists), listed)
        for count, data in listed:
            row = Row(data, origin, f"line {line}, record {count}" if count else f"line {line}")
            if not isinstance(data, dict):
                raise CredaxError(f"{row.place}: expected a JSON object, found {excerpt(data)}")
            yield row


def _parquet_rows(path: Path, origin: Origin) -> Iterator[Row]:
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
            batches = file.iter_batches(batch_size=256, use_threads=False)
            records = (record for batch in batches for record in batch.to_pylist())
            for number, record in enumerate(records, 1):
                yield Row(record, origin, f"row {number}")
    except (pyarrow.ArrowException, OSError) as error:
        raise CredaxError(f"{origin.name}: not a readable Parquet file ({error})") from None


def _is_hub_name(source: str) -> bool:
    name = source.partition(":")[0].lower()
    return source.startswith(_HUB_PREFIX) or name in _HUB_NAMES or name in _REPOSITORIES


def _from_hub(source: str, split: str) -> list[Origin]:
    """Fetch the files of `name[:subset,...]` for one split, or find them in the cache."""
    name, subsets = _name_and_subsets(source)
    repository, default = (_HUB_NAMES | _REPOSITORIES).get(name.lower(), (name, _NO_SUBSET))
    short_name = repository.rpartition("/")[2]
    origins = []
    for subset in subsets or [default]:
        patterns = _patterns(short_name, subset, split)
        folder = _fetch(source, repository, list(patterns))
        pattern = next((each for each in patterns if any(folder.glob(each))), None)
        if pattern is None:
            raise CredaxError(
                f"{source}: found no files {next(iter(patterns))} in {repository}, nor JSON or CSV "
                "of that split. Check the subset or file name after the colon and the --split, "
                "and that the hub can be reached"
            )
        for file in sorted(folder.glob(pattern)):
            label = short_name if subset in ("main", _NO_SUBSET, "all") else subset
            stem = f"{label}-{split}" if patterns[pattern] else file.name.partition(".")[0]
            where = f"{repository}/{file.relative_to(folder).as_posix()}"
            # The hub calls a file without a split "train".
            origins.append(Origin(where, stem, file, split if patterns[pattern] else "train"))
    return origins


def _name_and_subsets(source: str) -> tuple[str, list[str]]:
    """From "mmlu:anatomy,virology", or from the hub's own form, "hf://datasets/me/quiz/a.csv"."""
    address, _, listed = source.removeprefix(_HUB_PREFIX).removeprefix("datasets/").partition(":")
    steps = address.split("/")
    name, path = "/".join(steps[:2]), "/".join(steps[2:])
    subsets = filter(None, (subset.strip(" /") for subset in [path, *listed.split(",")]))
    return name, [_NO_SUBSET if subset == "default" else subset for subset in subsets]


def _patterns(short_name: str, subset: str, split: str) -> dict[str, bool]:
    """Where a subset's files may lie, likeliest first, and whether they hold just the split."""
    if subset.endswith(_HUB_SUFFIXES):
        return {subset: False}
    of_split = [f"{subset}/{split}-*", f"{subset}/{split}", f"{subset}_{split}"]
    if subset == _NO_SUBSET:
        of_split += [split, f"{split}-*"]
    whole = [subset, f"{short_name}_{subset}"]  # gpqa_main.csv is also gpqa:main
    return {
        stem + suffix: stem in of_split for stem in of_split + whole for suffix in _HUB_SUFFIXES
    }


def _fetch(source: str, repository: str, patterns: list[str]) -> Path:
    import huggingface_hub

    try:
        folder = huggingface_hub.snapshot_download(
            repository, repo_type="dataset", allow_patterns=patterns
        )
    except Exception as error:  # the client's own errors, and those of its HTTP library
        cause = str(error).strip().partition("\n")[0]
        raise CredaxError(
            f"{source}: could not fetch {repository} from the Hugging Face hub ({cause}). Check "
            "the name and the connection, and for a gated data set accept its terms and set "
            "HF_TOKEN. Or download the files and give their path"
        ) from error
    return Path(folder)
