"""Exact bounds on polytrees, and the vertices that attain them (2U: Fagiuoli and Zaffalon 1998).

Messages run towards the query. A message is the least and the greatest odds of one atom that the
tables behind it allow, each as weights (false, true). Different branches share no row, so an
extreme of one message needs only extremes of those before it. Unlike `propagation.networks`, this
runs once, on the host, and remembers its choices.
"""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from credax.solver.compiler.problem import IntervalEnds, Problem
from credax.solver.compiler.structure import Part, literal, observations

# A table costs four to the power of its unobserved parents.
_MAX_PARENTS = 10
# A product of two weights smaller than this could round to 0, which would prove a falsehood.
_SMALLEST = 1e-140

Message = Float[np.ndarray, "end=2 value=2"]


class _Choice(NamedTuple):
    """For each end of a table's message: the end of each message it took, and of each row."""

    ends: dict[int, Int[np.ndarray, "2"]]
    rows: Int[np.ndarray, " rows"]
    at_upper: Bool[np.ndarray, "2 rows"]


def solve(part: Part, problem: Problem, ends: IntervalEnds) -> tuple[tuple, np.ndarray] | None:
    """Both bounds and the rows that attain each, for boxes on a polytree and a query on atoms.

    An observed atom passes nothing on to its children, so it breaks any loop through them.
    """
    observed, compound = observations(part.numbered, part.given)
    true, query = literal(part.query), part.numbered.index[part.query.atoms[0]]
    if compound or true is None or query in observed:
        return None
    walk = _walk(problem, observed, query)
    if walk is None:
        return None

    messages: dict[int, Message] = defaultdict(lambda: np.ones((2, 2)))
    messages.update({atom: np.eye(2)[[int(value)] * 2] for atom, value in observed.items()})
    choices, taken = {}, {}
    try:
        for table, target in reversed(walk):
            sent, choices[table] = _send(problem, ends, observed, messages, table, target)
            messages[target], taken[table] = _combine(messages[target], sent)
    except ArithmeticError:  # The evidence is impossible, or too rare for floating point.
        return None

    senses = np.array([0, 1] if true else [1, 0])
    rows = np.tile((ends.row_lower + ends.row_upper) / 2, (2, 1))
    wanted = {query: senses}
    for table, target in walk:
        end = wanted[target] = taken[table][wanted[target]]
        choice = choices[table]
        low, high = ends.row_lower[choice.rows], ends.row_upper[choice.rows]
        rows[:, choice.rows] = np.where(choice.at_upper[end], high, low)
        wanted |= {atom: chosen[end] for atom, chosen in choice.ends.items()}
    return tuple(messages[query][senses, int(true)].tolist()), rows


def _walk(problem: Problem, observed: dict[int, bool], query: int) -> list[tuple[int, int]] | None:
    """Outwards from the query, each table and the atom that it sends to. None for a loop."""
    hidden, touching = {}, defaultdict(list)
    for table in problem.first_row:
        hidden[table] = [x for x in (*problem.tables[table], table) if x not in observed]
        for atom in hidden[table]:
            touching[atom].append(table)
    walk, queue, reached_by = [], [query], {query: -1}
    for atom in queue:
        for table in touching[atom]:
            if table == reached_by[atom]:
                continue
            further = [other for other in hidden[table] if other != atom]
            if len(further) > _MAX_PARENTS or not reached_by.keys().isdisjoint(further):
                return None
            reached_by |= dict.fromkeys(further, table)
            queue += further
            walk.append((table, atom))
    return walk


def _send(
    problem: Problem,
    ends: IntervalEnds,
    observed: dict[int, bool],
    messages: dict[int, Message],
    atom: int,
    target: int,
) -> tuple[Message, _Choice]:
    """The message from `atom`'s table to `target`, which is that atom or one of its parents."""
    scope = problem.tables[atom]
    first = problem.first_row[atom] + sum(observed.get(x, 0) << k for k, x in enumerate(scope))
    others = [parent for parent in scope if parent != target and parent not in observed]
    # weights[c, r] is the weight of row r when bit k of c is the end taken from `others[k]`.
    rows, weights = np.array([first]), np.ones((1, 1))
    for parent in others:
        rows = np.concatenate([rows, rows + (1 << scope.index(parent))])
        weights = messages[parent][:, None, :, None] * weights[:, None]
        weights = weights.reshape(len(rows), len(rows))

    # An option is a choice of every row's end. It gives terms[option, value of the target, row].
    if target == atom:
        at_upper = np.array([[False], [True]]).repeat(len(rows), 1)
        true = np.where(at_upper, ends.row_upper[rows], ends.row_lower[rows])
        terms = np.stack([1 - true, true], 1)
    else:
        # For each end of the atom's own message: against the target, and then for it.
        own = messages[atom].repeat(2, 0)[:, :, None]
        favoured = np.array([[True, False], [False, True]] * 2).repeat(len(rows), 1)
        rows = np.concatenate([rows, rows + (1 << scope.index(target))])
        at_upper = favoured == (own[:, 1] > own[:, 0])
        true = np.where(at_upper, ends.row_upper[rows], ends.row_lower[rows])
        terms = (own[:, 0] * (1 - true) + own[:, 1] * true).reshape(4, 2, -1)
    if _too_small(weights) or _too_small(terms):
        raise ArithmeticError

    candidates = (terms @ weights.T).swapaxes(1, 2).reshape(-1, 2)
    with np.errstate(divide="ignore", invalid="ignore"):
        odds = candidates[:, 1] / candidates[:, 0]
    if np.isnan(odds).all():
        raise ArithmeticError
    extremes = np.array([np.nanargmin(odds), np.nanargmax(odds)])
    option, combination = np.divmod(extremes, len(weights))
    taken = {parent: combination >> bit & 1 for bit, parent in enumerate(others)}
    if target != atom:
        taken[atom] = option // 2
    return _normalised(candidates[extremes]), _Choice(taken, rows, at_upper[option])


def _combine(first: Message, second: Message) -> tuple[Message, Int[np.ndarray, "2"]]:
    """The product of two messages to one atom, and for each of its ends the end that both give.

    An end at which they rule each other out gives way to the other end.
    """
    product = first * second
    taken = np.where(product.any(1), [0, 1], [1, 0])
    return _normalised(product[taken]), taken


def _normalised(message: Message) -> Message:
    totals = message.sum(1, keepdims=True)
    if not totals.all() or _too_small(message / totals):
        raise ArithmeticError
    return message / totals


def _too_small(weights: np.ndarray) -> bool:
    return bool(weights.min(where=weights > 0, initial=1) < _SMALLEST)
