import doctest
import re
from pathlib import Path

import pytest

import credax

ROOT = Path(__file__).parents[1]
PAGES = sorted([ROOT / "README.md", *(ROOT / "docs").rglob("*.md")])
EXAMPLE = re.compile(
    r"(<!-- not run.*-->\n+)?```python\n((?s:.*?))```(?:\n\n```text\n((?s:.*?))```)?"
)


def examples(page):
    """Each example's code, and the output that the page shows right after it, if any."""
    found = EXAMPLE.findall(page.read_text("utf-8"))
    return [(code, shown) for skipped, code, shown in found if not skipped]


def name(page):
    return str(page.relative_to(ROOT))


@pytest.mark.filterwarnings("ignore::credax.CredaxWarning")
@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=name)
def test_a_pages_examples_run_and_print_what_it_shows(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "Agg")
    names = {}
    for code, shown in examples(page):
        exec(compile(code, name(page), "exec"), names)
        printed = capsys.readouterr().out
        assert printed == shown or not shown


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_a_pages_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.S)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in {re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings}


@pytest.mark.parametrize("name", ["decide", "run", "fit"])
def test_the_example_in_a_docstring_shows_what_it_gives(name):
    function = getattr(credax, name)
    (example,) = doctest.DocTestFinder().find(function, globs={name: function})
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted and not failed
