"""Finding the files that a path or a name stands for, and reading each by its format."""

import re
import warnings
from collections.abc import Iterator, Mapping
from os import PathLike, fspath
from pathlib import Path

from credax._run_files import QUESTIONS, written_by_a_run
from credax._text import open_text, unzipped
from credax.errors import CredaxError, CredaxWarning
from credax.inputs.formats import hub
from credax.inputs.formats.json_files import json_rows
from credax.inputs.formats.tables import table_rows
from credax.inputs.rows import Origin, Row

_JSON = (".jsonl", ".ndjson", ".json")
_TABLES = (".csv", ".tsv")
_SPREADSHEETS = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers")
_ARCHIVES = (".zip", ".bz2", ".xz", ".zst", ".tar")
_SPLITS = ("train", "validation", "dev", "test")
_SHARD = re.compile(r"-\d{5}-of-\d{5}.*")
_HARNESS_SUMMARY = re.compile(r"results(_\d{4}-.*)?\.json")


def canonical_split(name: str) -> str:
    name = name.strip().lower()
    return "validation" if name in ("val", "valid") else name


def named_splits(path: Path) -> set[str]:
    """The split that a file's name starts or ends with, else the one that its folder is named."""
    words = re.split(r"[\W_]+", _SHARD.sub("", unzipped(path).stem).lower())
    if (words[0], words[-1]) == ("arc", "dev"):
        return {"dev", "validation"}  # ARC has one such split, and the hub renames it
    names = map(canonical_split, (words[-1], words[0], path.parent.name))
    return next(({name} for name in names if name in _SPLITS), set())


def find_files(source: str | PathLike[str], split: str | None) -> list[Origin]:
    """The files of a path, folder or hub name, less those whose names show another split."""
    name = fspath(source)
    path = Path(name).expanduser()
    if not path.exists() or not name:
        if isinstance(source, str) and hub.is_hub_name(name):
            return hub.download(name, split or "test")
        raise CredaxError(
            f"{name}: no such file or folder. Data sets on the Hugging Face hub are named "
            f"{', '.join(hub.NAMES)} or hf://OWNER/NAME:SUBSET"
        )
    files = _folder_files(path) if path.is_dir() else [path]
    if split is None and len({min(s) for s in map(named_splits, files) if s}) > 1:
        split = "test"
        warnings.warn(
            f"{name} holds several splits: reading 'test'. Choose another with --split",
            CredaxWarning,
            stacklevel=2,
        )
    if split is not None:
        files = [file for file in files if split in (named_splits(file) or {split})]
    return [Origin(str(file), _stem(file), file) for file in files]


def file_rows(origin: Origin, columns: Mapping[str, str]) -> Iterator[Row]:
    path = origin.path or Path(origin.name)
    suffix = unzipped(path).suffix.lower()
    if suffix in _SPREADSHEETS:
        raise CredaxError(f"{origin.name}: spreadsheets are not read; save the sheet as CSV UTF-8")
    if suffix in _ARCHIVES or (suffix == ".parquet" and path != unzipped(path)):
        raise CredaxError(f"{origin.name}: archives are not read; unpack the file first")
    if suffix == ".parquet":
        yield from _parquet_rows(path, origin)
        return
    with open_text(path) as stream:
        is_json = suffix in _JSON or (suffix not in _TABLES and _starts_like_json(path))
        yield from (json_rows if is_json else table_rows)(stream, origin, columns)


def _folder_files(folder: Path) -> list[Path]:
    suffixes = (*_JSON, *_TABLES, ".parquet")
    files = sorted(
        file
        for file in folder.rglob("*")
        if unzipped(file).suffix.lower() in suffixes
        and file.is_file()
        and not (file != unzipped(file) and unzipped(file).is_file())  # as `gunzip -k` leaves it
        and not any(part.startswith(".") for part in file.relative_to(folder).parts)
        and not _HARNESS_SUMMARY.fullmatch(unzipped(file).name)
        and not any(written_by_a_run(folder / up, file) for up in file.relative_to(folder).parents)
    )
    if not files and written_by_a_run(folder, folder / QUESTIONS):
        raise CredaxError(f"{folder} is a run's folder; its input is in {folder / QUESTIONS}")
    if not files:
        raise CredaxError(f"{folder}: the folder holds no {', '.join(suffixes)} files")
    return files


def _stem(path: Path) -> str:
    """The file's name, after its folder's where the name is only a split: "gsm8k-test"."""
    stem = _SHARD.sub("", unzipped(path).stem)
    if canonical_split(stem.partition(".")[0]) in _SPLITS:
        return f"{path.absolute().parent.name}-{stem}"
    return stem


def _starts_like_json(path: Path) -> bool:
    if not path.is_file():
        return True  # a pipe can be read only once
    with warnings.catch_warnings(action="ignore"), open_text(path) as stream:
        return stream.read(4096).lstrip().startswith(("{", "["))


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
