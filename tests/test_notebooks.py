import json
import re

import nbformat
import pytest

from notebooks.refresh import NOTEBOOKS, execute

each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def shown(notebook):
    """What each code cell shows, by media type."""
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    return [[o.get("name") or sorted(o.get("data", ())) for o in cell.outputs] for cell in cells]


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
    assert shown(execute(path)) == shown(nbformat.read(path, as_version=4))
