"""The names of the files in a run folder, so that a search for inputs can pass them over."""

import json
from pathlib import Path

FORMAT = "credax-run"

MANIFEST = "run.json"
QUESTIONS = "questions.jsonl"
CANDIDATES = "candidates.jsonl"
DECISIONS = "decisions.jsonl"
JOURNAL = "journal"


def written_by_a_run(folder: Path, file: Path) -> bool:
    """Whether `folder` is a run's, and `file` one of the files that a run puts there."""
    own = (MANIFEST, QUESTIONS, CANDIDATES, DECISIONS, JOURNAL)
    if file.relative_to(folder).parts[0] not in own:
        return False
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
    except (OSError, ValueError):
        return False
    return isinstance(manifest, dict) and manifest.get("format") == FORMAT
