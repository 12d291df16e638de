import json
import re

import nbformat
import pytest

from notebooks.refresh import NOTEBOOKS, execute

each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


NUMBER = re.compile(r"-?\d+\.\d+")


def shown(notebook):
    """What each code cell shows, by media type."""
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    return [[o.get("name") or sorted(o.get("data", ())) for o in cell.outputs] for cell in cells]


def numbers(notebook):
    """The decimals in what the cells print, outside the markup and the pictures."""
    found = []
    for output in (output for cell in notebook.cells for output in cell.get("outputs", ())):
        data = output.get("data", {})
        text = output.get("text") or data.get("text/html") or data.get("text/plain", "")
        text = re.sub(r"<(style|svg).*?</\1>|<[^>]*>", " ", text, flags=re.S)
        found += map(float, NUMBER.findall(text))
    return found


@each_notebook
def test_a_notebook_is_stored_small_with_outputs_and_without_paths(path):
    notebook = nbformat.read(path, as_version=4)
    assert all(shown(notebook))
    assert path.stat().st_size < 200_000
    assert not re.search(r"[\s\"'(]/(tmp|home|root|work|Users|var)/", json.dumps(notebook))


@each_notebook
def test_a_notebook_runs_offline_and_shows_what_is_stored(path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.delenv("MPLBACKEND", raising=False)
    fresh, stored = execute(path), nbformat.read(path, as_version=4)
    assert shown(fresh) == shown(stored)
    # Another processor rounds otherwise, and may end a fit a step sooner.
    assert numbers(fresh) == pytest.approx(numbers(stored), rel=0.05, abs=0.03)
