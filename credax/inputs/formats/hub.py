"""Data sets on the Hugging Face hub, by name."""

from pathlib import Path

from credax.errors import CredaxError
from credax.inputs.rows import Origin

_PREFIX = "hf://"
_NO_SUBSET = "data"
NAMES = {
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
_REPOSITORIES = {name.lower(): (name, subset) for name, subset in reversed(NAMES.values())}
_SUFFIXES = (".parquet", ".jsonl", ".jsonl.gz", ".json", ".csv", ".tsv")


def is_hub_name(source: str) -> bool:
    name = source.partition(":")[0].lower()
    return source.startswith(_PREFIX) or name in NAMES or name in _REPOSITORIES


def download(source: str, split: str) -> list[Origin]:
    """Fetch the files of `name[:subset,...]` for one split, or find them in the cache."""
    name, subsets = _name_and_subsets(source)
    repository, default = (NAMES | _REPOSITORIES).get(name.lower(), (name, _NO_SUBSET))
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
    address, _, listed = source.removeprefix(_PREFIX).removeprefix("datasets/").partition(":")
    steps = address.split("/")
    name, path = "/".join(steps[:2]), "/".join(steps[2:])
    subsets = filter(None, (subset.strip(" /") for subset in [path, *listed.split(",")]))
    return name, [_NO_SUBSET if subset == "default" else subset for subset in subsets]


def _patterns(short_name: str, subset: str, split: str) -> dict[str, bool]:
    """Where a subset's files may lie, likeliest first, and whether they hold just the split."""
    if subset.endswith(_SUFFIXES):
        return {subset: False}
    of_split = [f"{subset}/{split}-*", f"{subset}/{split}", f"{subset}_{split}"]
    if subset == _NO_SUBSET:
        of_split += [split, f"{split}-*"]
    whole = [subset, f"{short_name}_{subset}"]  # gpqa_main.csv is also gpqa:main
    return {stem + suffix: stem in of_split for stem in of_split + whole for suffix in _SUFFIXES}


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
