"""The meaning of a formula: of an expression, equation, tuple, set, interval or matrix."""

from collections.abc import Hashable, Iterator
from typing import Any

from lark import Token, Tree

from credax.answers.equality.evaluation import CONSTANTS, LOCK, POINTS, Point, Value, rounded
from credax.answers.equality.grammar import parse
from credax.answers.equality.keys import Meaning, list_key

_INFINITY = Tree("variable", [Token("VARIABLE", "$∞")])
_MINUS_INFINITY = Tree("signed", [Token("SIGN", "-"), _INFINITY])
_MIRRORED = {">": "<", "≥": "≤"}


def formula_meaning(formula: str) -> Meaning | None:
    """None if the formula cannot be parsed, or has no value within the limits."""
    tree = parse(formula)
    if tree is None:
        return None
    try:
        with LOCK:
            return _meaning(tree.children)
    except (ArithmeticError, ValueError, RecursionError):
        return None


def _meaning(items: list[Any]) -> Meaning:
    if named := _named_values(items):
        # x = 2, y = 3 is the point (2, 3), and is often written 2, 3.
        values = [_key(named[name]) for name in sorted(named)]
        return Meaning(("(", tuple(values), ")"), frozenset([list_key(values)]))
    keys = _members(items)
    if len(items) > 1 and any(map(_is_inequality, items)):  # x < 0 or x > 1
        return Meaning(("union", frozenset(_conditions(items))))
    abridged = _abridged(items[0]) if len(keys) == 1 else ()
    return Meaning(list_key(keys), frozenset(abridged))


def _named_values(items: list[Any]) -> dict[str, Tree] | None:
    named = {
        str(item.children[0].children[0]): item.children[2]
        for item in items
        if item.data == "relation"
        and item.children[1::2] == ["="]
        and item.children[0].data == "variable"
    }
    return named if len(named) == len(items) > 1 else None


def _members(items: list[Any]) -> list[Hashable]:
    """The keys of a list's items. An item with ± stands for two."""
    keys = []
    for item in items:
        if item.data in ("set", "braces") and len(items) == 1:
            return _members(item.children[0].children) if item.children else []
        signs = list(item.scan_values(lambda token: token in ("±", "∓")))
        if signs.count("±") > 1 and item.data != "brackets":
            raise ArithmeticError("the signs may or may not go together")
        keys += [_key(item, sign) for sign in ((1, -1) if signs else (1,))]
    return keys


def _key(tree: Any, sign: int = 1) -> Hashable:
    parts = tree.children
    if tree.data == "relation":
        return _relation_key(parts, sign)
    if tree.data == "both":
        return _intersection_key(_conditions(parts))
    if tree.data == "union":
        return "union", frozenset(_key(part, sign) for part in parts)
    if tree.data == "set" or (tree.data == "braces" and len(parts[0].children) > 1):
        return "set", list_key(_members([tree]))
    if tree.data == "matrix":
        return "[", tuple(("[", _keys(row.children, sign), "]") for row in parts), "]"
    if tree.data == "brackets":
        opening, items, closing = parts
        if len(items.children) > 1 or (items.children[0].data == "brackets" and opening == "["):
            return str(opening), _keys(items.children, sign), str(closing)
        return _key(items.children[0], sign)
    return _values_key([point.value(tree) for point in _points(tree, sign)])


def _keys(trees: list[Tree], sign: int) -> tuple[Hashable, ...]:
    return tuple(_key(tree, sign) for tree in trees)


def _values_key(values: list[Value]) -> Hashable:
    keys = tuple(map(rounded, values))
    return keys[0] if len(set(keys)) == 1 else keys


def _variables(tree: Tree) -> set[str]:
    return {str(found.children[0]) for found in tree.find_data("variable")} - CONSTANTS


def _points(tree: Tree, sign: int = 1) -> list[Point]:
    return [Point(index, sign) for index in (POINTS if _variables(tree) else POINTS[:1])]


def _difference(left: Tree, right: Tree) -> Tree:
    return Tree("sum", [left, Token("SIGN", "-"), right])


def _relation_key(parts: list[Any], sign: int) -> Hashable:
    sides, relations = parts[::2], [str(relation) for relation in parts[1::2]]
    if all(relation in _MIRRORED for relation in relations):
        sides, relations = sides[::-1], [_MIRRORED[relation] for relation in reversed(relations)]
    if interval := _interval_key(sides, relations, sign):
        return interval
    links = []
    for left, relation, right in zip(sides, relations, sides[1:], strict=False):
        difference = _difference(left, right)
        values = [point.value(difference) for point in _points(difference, sign)]
        # An equation may be multiplied by any number, and an inequality by a positive one.
        scale = next((value for value in values if value), 1)
        scale = scale if relation in "=≠" else abs(scale)
        is_constant = len(set(map(rounded, values))) == 1
        scaled = _values_key([value / scale for value in values])
        links.append((relation, _keys([left, right], sign) if is_constant else scaled))
    return "relation", frozenset(links)


def _is_inequality(tree: Tree) -> bool:
    return tree.data == "relation" and "=" not in tree.children


def _conditions(trees: list[Tree]) -> tuple[Hashable, ...]:
    """The keys of conditions on one variable, since an interval does not say which it is for."""
    if len(set().union(*map(_variables, trees))) != 1:
        raise ArithmeticError("conditions on several variables are compared by spelling")
    return _keys(trees, sign=1)


def _intersection_key(keys: tuple[Any, ...]) -> Hashable:
    """`x > 0 and x < 5` is an interval."""
    if len(keys) == 2 and all(key[0] in ("(", "[") for key in keys):
        for above, below in (keys, keys[::-1]):
            if above[1][1] == _key(_INFINITY) and below[1][0] == _key(_MINUS_INFINITY):
                return above[0], (above[1][0], below[1][1]), below[2]
    return "both", frozenset(keys)


def _interval_key(sides: list[Tree], relations: list[str], sign: int) -> Hashable | None:
    """The interval that `2 < x ≤ 5` or `x < 5` describes."""
    if len(sides) == 2:
        below = bool(_variables(sides[0]))
        sides = [_MINUS_INFINITY, *sides] if below else [*sides, _INFINITY]
        relations = ["<", *relations] if below else [*relations, "<"]
    is_bounded = [bool(_variables(side)) for side in sides] == [False, True, False]
    if not is_bounded or sides[1].data != "variable" or set(relations) - {"<", "≤"}:
        return None
    opening = "(" if relations[0] == "<" else "["
    closing = ")" if relations[1] == "<" else "]"
    return opening, _keys(sides[::2], sign), closing


def _abridged(tree: Any) -> Iterator[Hashable]:
    if tree.data == "matrix":
        rows = [row.children for row in tree.children]
        if len(rows) == 1 or all(len(row) == 1 for row in rows):
            entries = _keys([entry for row in rows for entry in row], sign=1)
            yield from (("(", entries, ")"), ("[", entries, "]"))
    elif tree.data == "relation" and tree.children[1::2] == ["="]:
        yield from _solutions(_difference(*tree.children[::2]))


def _solutions(difference: Tree) -> Iterator[Hashable]:
    """An equation solved for each variable that it gives in terms of the others.

    `y = 2x + 1` is read as `2x + 1`, which must still meet `2x - y + 1 = 0`.
    """
    for name in _variables(difference) & {"$x", "$y", "$z"}:
        try:
            at_0, at_1, at_3 = (
                [Point(index, fixed={name: value}).value(difference) for index in POINTS]
                for value in (0, 1, 3)
            )
        except ArithmeticError:
            continue
        slope = at_1[0] - at_0[0]
        is_linear = all(
            rounded(one - zero) == rounded(slope) == rounded((three - zero) / 3)
            for zero, one, three in zip(at_0, at_1, at_3, strict=True)
        )
        if is_linear and any(rounded(slope)) and len(set(map(rounded, at_0))) > 1:
            yield _values_key([-value / slope for value in at_0])
