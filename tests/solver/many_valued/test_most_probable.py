from itertools import product

import numpy as np
import pytest

import credax
from credax import CredaxError
from credax.solver import assignments as module
from credax.solver import most_probable
from tests.solver.many_valued.enumeration import Case
from tests.solver.many_valued.test_bounds import SKY

# The likeliest value of A is in no likeliest pair.
MISLEADING = """
A in {x, y}
B in {p, q, r}
P(A) in {(0.6, 0.4)}
P(B | A=x) in {(0.4, 0.3, 0.3)}
P(B | A=y) in {(0, 1, 0)}
"""


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize(("criterion", "end"), [("maximin", 0), ("maximax", 1)])
def test_the_assignment_is_the_best_by_enumeration(seed, criterion, end):
    case, names = Case(seed), ["V2", "V0", "V1"][: 2 + seed % 2]
    found = most_probable(case.network, names, "V3=a", criterion=criterion)
    bounds = {
        values: case.bounds(" and ".join(map("=".join, zip(names, values, strict=True))), "V3=a")
        for values in product(*(case.values[name] for name in names))
    }
    best = max(bounds, key=lambda values: bounds[values][end])
    assert list(found.assignment.items()) == list(zip(names, best, strict=True))
    assert (found.lower, found.upper) == pytest.approx(bounds[best], abs=1e-9)
    assert found.status == "converged"


def test_the_two_criteria_on_a_boolean_network():
    network = credax.parse("0.45 <= P(a) <= 0.5\n0.4 <= P(b | a) <= 0.95\nP(b | !a) = 0.3")
    cautious, bold = (
        most_probable(network, ["a", "b"], criterion=c) for c in ("maximin", "maximax")
    )
    assert cautious.assignment == {"a": False, "b": False} and cautious.lower == pytest.approx(0.35)
    assert bold.assignment == {"a": True, "b": True} and bold.upper == pytest.approx(0.475)


def test_pruning_finds_one_assignment_among_billions():
    text = "".join(f"X{k} in {{a, b, c}}\nP(X{k}) in {{(.01, .98, .01)}}\n" for k in range(20))
    found = most_probable(credax.parse(text), [f"X{k}" for k in range(20)])
    assert set(found.assignment.values()) == {"b"} and found.status == "converged"
    assert found.lower == pytest.approx(0.98**20)


def test_a_search_that_is_cut_short_says_so(monkeypatch):
    network = credax.parse(MISLEADING)
    assert most_probable(network, ["A", "B"]).assignment == {"A": "y", "B": "q"}
    late = most_probable(network, ["A", "B"], time_limit=1e-9)
    assert late.status == "approximate" and "time limit" in late.message
    monkeypatch.setattr(module, "WIDTHS", (1,))
    greedy = most_probable(network, ["A", "B"])
    assert greedy.assignment == {"A": "x", "B": "p"} and greedy.status == "approximate"


@pytest.mark.parametrize("names", ["Sky", ["Sky", "Wet"]])
def test_impossible_evidence_gives_no_assignment(names):
    found = most_probable(credax.parse(SKY), names, "Sky=sun and Wet")
    assert found.assignment == {} and found.status == "impossible_evidence"
    assert np.isnan(found.lower)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"variables": []}, "at least one variable"),
        ({"variables": ["Sea"]}, "no variable 'Sea'; its variables are Sky, Wet"),
        ({"variables": "Sky", "criterion": "best"}, "unknown criterion"),
        ({"variables": "Sky", "given": "Sky=fog"}, "no value 'fog'"),
    ],
)
def test_a_mistake_is_named(arguments, cause):
    with pytest.raises(CredaxError, match=cause):
        most_probable(credax.parse(SKY), **arguments)
