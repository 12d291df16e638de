"""The names of the files in a run folder, so that a search for inputs can pass them over."""

import json
from fnmatch import fnmatchcase
from pathlib import Path

FORMAT = "credax-run"

MANIFEST = "run.json"
QUESTIONS = "questions.jsonl"
CANDIDATES = "candidates.jsonl"
DECISIONS = "decisions.jsonl"
JOURNAL = "journal"
LABELS = "kept_labels.jsonl"  # not labels.jsonl, which people save the page's download as
CLASSES = "classes-{}.json"


def written_by_a_run(folder: Path, file: Path) -> bool:
    """Whether `folder` is a run's, and `file` one of the files that a run puts there."""
    own = (MANIFEST, QUESTIONS, CANDIDATES, DECISIONS, JOURNAL, LABELS, CLASSES.format("*"))
    if not any(fnmatchcase(file.relative_to(folder).parts[0], name) for name in own):
        return False
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
    except (OSError, ValueError):
        return False
    return isinstance(manifest, dict) and manifest.get("format") == FORMAT
