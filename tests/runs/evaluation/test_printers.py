import csv
import io
import math

from markdown_it import MarkdownIt

from credax.runs.evaluation.printers import Figure, Table, as_csv, as_latex, as_markdown, as_text

NAME = "=[a](b) | <i>_x_</i> 50% \\input{y} $z$\n\x1b"
TABLES = [
    Table(
        "Scores & more",
        ["name", "right %"],
        [[NAME, Figure("66.7 ± 1.0", {"": 66.66, "s.e.": 1.0})]],
        [["[b]", Figure("-1.0", {"": -1.0, "s.e.": math.nan})]],
    ),
    Table("Facts", (), [("Seen", "two, of three")]),
]


def test_markdown_gives_back_each_cell_as_text():
    tokens = MarkdownIt("commonmark").enable("table").parse(as_markdown(TABLES[0]))
    cells = [token.children for token in tokens if token.type == "inline"]
    assert {child.type for children in cells for child in children} == {"text"}
    assert [children[0].content for children in cells] == [
        *("Scores & more", "name", "right %"),
        *(NAME.replace("\n\x1b", " \ufffd"), "66.7 ± 1.0", "[b]", "-1.0"),
    ]


def test_latex_escapes_names_and_rules_off_the_parts():
    latex = as_latex(TABLES[0])
    assert r"\caption{Scores \& more}" in latex and r"\input" not in latex
    assert r"50\% \textbackslash{}input\{y\} \$z\$ ? & 66.7 $\pm$ 1.0 \\" in latex
    assert "\\midrule\n{[}b] & $-$1.0 \\\\\n\\bottomrule" in latex


def test_csv_has_one_header_and_a_column_for_each_number():
    first, second, fact = csv.DictReader(io.StringIO(as_csv(TABLES)))
    assert first["row"].startswith("'=") and first["table"] == "Scores & more"
    assert (first["right %"], first["right % s.e."]) == ("66.66", "1.0")
    assert (second["right %"], second["right % s.e."]) == ("-1.0", "")
    assert fact["note"] == "two, of three"


def test_a_terminal_obeys_no_markup_or_control_code():
    text = as_text(TABLES)
    assert "[b]" in text and "\x1b" not in text


def test_a_run_or_group_that_heads_a_column_stays_text():
    table = Table("Runs", ["method", "=x\x1b[2J"], [["credax", Figure("1", {"": 1})]])
    assert "=x\ufffd[2J" in as_text([table])
    assert as_csv([table]).splitlines()[0] == "table,row,'=x\ufffd[2J"
