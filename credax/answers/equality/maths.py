"""The meaning of a formula: of an expression, equation, tuple, set, interval or matrix.

An expression is evaluated at a few sample points, to 250 digits, and two that agree at every point
are taken to be equal. Nothing is simplified, so the work grows only with its length.
"""

import math
import threading
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from hashlib import shake_128
from operator import truediv
from typing import Any

import mpmath
from lark import Token, Tree

from credax.answers.equality.grammar import parse
from credax.answers.equality.keys import PLACES, Meaning, list_key
from credax.plumbing.limits import MAX_FORMULA_DIGITS

# A real or complex number of mpmath, which has no type for either.
Value = Any

_CONSTANTS = frozenset(("$π", "$e", "$i", "$∞"))
# The size of the variables at each point. Both signs and several sizes occur, so that |x - 5|
# differs from x - 5 and from 5 - x.
_SIZES = (1, -1, 0.25, 3, 11, 40, -40)
_POINTS = range(len(_SIZES))
_WORKING_DIGITS = 250
_NOISE_BITS = 700  # what is this far below its neighbours is rounding error
_MAX_BITS = MAX_FORMULA_DIGITS * math.log2(10)
_MAX_FACTORIAL = 69  # the last one within MAX_FORMULA_DIGITS
_MAX_CHOSEN = 200
_ALIASES = {"arcsin": "asin", "arccos": "acos", "arctan": "atan", "abs": "fabs"}
_TRIGONOMETRIC = frozenset(("sin", "cos", "tan", "cot", "sec", "csc"))
_OTHERS = frozenset(("asin", "acos", "atan", "ln", "fabs"))
_GROWING = frozenset(("sinh", "cosh", "tanh"))

# mpmath's functions change their context's precision while they run.
_LOCK = threading.Lock()
_mp = mpmath.mp.clone()
_mp.dps = _WORKING_DIGITS

_INFINITY = Tree("variable", [Token("VARIABLE", "$∞")])
_MINUS_INFINITY = Tree("signed", [Token("SIGN", "-"), _INFINITY])
_MIRRORED = {">": "<", "≥": "≤"}


def formula_meaning(formula: str) -> Meaning | None:
    """None if the formula cannot be parsed, or has no value within the limits."""
    tree = parse(formula)
    if tree is None:
        return None
    try:
        with _LOCK:
            return _meaning(tree.children)
    except (ArithmeticError, ValueError, RecursionError):
        return None


def rounded(value: Value) -> tuple[int, int]:
    """The real and the imaginary part, in units of the last of `PLACES` decimal places."""
    scaled = value * 10**PLACES
    return int(_mp.nint(scaled.real)), int(_mp.nint(scaled.imag))


@dataclass(frozen=True)
class Point:
    """Gives every variable a value. `sign` is what ± stands for, and `fixed` overrides variables.

    Whatever has no value, or one out of range, raises ArithmeticError.
    """

    index: int
    sign: int = 1
    fixed: Mapping[str, int] = field(default_factory=dict)
    degree: Value = 1

    def value(self, tree: Any) -> Value:
        """The value of an expression."""
        match tree.data, tree.children:
            case "number", [digits]:
                value = _mp.mpf(str(digits))
            case "variable", [name]:
                value = self._variable(name)
            case ("items" | "braces", [inner]) | ("brackets", [_, inner, _]):
                value = self.value(inner)
            case "signed", [sign, operand]:
                value = self._signed(sign, operand)
            case "sum", [first, *rest]:
                terms = [self.value(first), *map(self._signed, rest[::2], rest[1::2])]
                value = _without_noise(_mp.fsum(terms), scale=max(map(abs, terms)))
            case "degrees", [angle]:
                value = self.value(angle) * self.degree
            case "call", parts:
                value = self._call(*parts)
            case name, operands if name in _OPERATIONS:
                value = _OPERATIONS[name](*map(self.value, operands))
            case _:
                raise ArithmeticError(f"a {tree.data} is no number")
        if value and not (_mp.isfinite(value) and abs(_mp.mag(value)) <= _MAX_BITS):
            raise OverflowError
        return value if _without_noise(value.imag, scale=value) else value.real

    def _variable(self, name: Token) -> Value:
        if name in self.fixed:
            return _mp.mpf(self.fixed[name])
        if name in _CONSTANTS:
            return {"$π": +_mp.pi, "$e": +_mp.e, "$i": _mp.j, "$∞": _arbitrary("∞")}[name]
        # At the middle points neighbouring letters take opposite signs.
        flips = 2 <= self.index <= 5 and ord(name[1]) >> (self.index - 2) & 1
        return _arbitrary(f"{name} {self.index}") * _SIZES[self.index] * (-1 if flips else 1)

    def _signed(self, sign: Token, operand: Tree) -> Value:
        return {"+": 1, "-": -1, "±": self.sign, "∓": -self.sign}[sign] * self.value(operand)

    def _call(self, function: Token, base: Tree | None, power: Tree | None, operand: Tree) -> Value:
        name = _ALIASES.get(function[1:], function[1:])
        exponent = self.value(power.children[0]) if power else _mp.one
        if (base and name != "log") or (exponent.real < 0 and name not in _TRIGONOMETRIC):
            raise ArithmeticError("this may be another function, or an inverse one")
        # Brackets end an argument: sin(x)^2 y is the square of a sine, times y.
        first, *others = operand.children if operand.data == "product" else [operand]
        if first.data == "power" and first.children[0].data == "brackets":
            first, exponent = first.children[0], exponent * self.value(first.children[1])
        operand, factors = (first, others) if first.data == "brackets" else (operand, [])
        within = replace(self, degree=_mp.pi / 180) if name in _TRIGONOMETRIC else self
        if name == "log":
            value = _mp.ln(self.value(operand)) / _mp.ln(
                self.value(base.children[0]) if base else 10
            )
        else:
            value = _applied(name, within.value(operand))
        return _raised(value, exponent) * _mp.fprod(map(self.value, factors))


def _root(order: Value, value: Value) -> Value:
    if not value.imag and value < 0 and (_whole(order) or 0) % 2:
        return -_raised(-value, 1 / order)
    return _raised(value, 1 / order)


def _factorial(value: Value) -> Value:
    count = _whole(value)
    is_small = count is not None and 0 <= count <= _MAX_FACTORIAL
    return _mp.factorial(count) if is_small else _unevaluated("factorial", value)


def _binomial(total: Value, chosen: Value) -> Value:
    count = _whole(chosen)
    if count is None or not 0 <= count <= _MAX_CHOSEN:
        return _unevaluated("binomial", total, chosen)
    return _mp.fprod((total - taken) / (taken + 1) for taken in range(count))


def _applied(name: str, argument: Value) -> Value:
    if name == "exp":
        return _raised(+_mp.e, argument)
    if name in ("floor", "ceil"):
        whole = _whole(argument)
        return getattr(_mp, name)(argument if whole is None else whole)
    growth = abs(argument if name in _GROWING else argument.imag)
    if name in _OTHERS or (name in _TRIGONOMETRIC | _GROWING and growth < MAX_FORMULA_DIGITS):
        return _without_noise(getattr(_mp, name)(argument), scale=1)
    return _unevaluated(name, argument)


def _raised(base: Value, exponent: Value) -> Value:
    bits = abs((exponent * _mp.ln(base, prec=53)).real) / math.log(2) if base else 0
    if bits > _MAX_BITS - 2:
        return _unevaluated("power", base, exponent)
    whole = _whole(exponent)
    return base ** (exponent if whole is None else whole)


def _whole(value: Value) -> int | None:
    real, imaginary = rounded(value)
    whole, rest = divmod(real, 10**PLACES)
    return None if rest or imaginary else whole


def _without_noise(value: Value, scale: Value) -> Value:
    return _mp.zero if _mp.mag(value) < _mp.mag(scale) - _NOISE_BITS else value


def _unevaluated(name: str, *arguments: Value) -> Value:
    """Stands for a value too large to work out, such as 9^9^9, or for that of an unknown function.

    It is the same for the same arguments, and equals nothing else.
    """
    return _arbitrary(f"{name} {[rounded(argument) for argument in arguments]}")


@lru_cache(maxsize=1024)
def _arbitrary(label: str) -> Value:
    """A number between 1 and 2 that depends on the label alone."""
    return 1 + _mp.ldexp(int.from_bytes(shake_128(label.encode()).digest(32)), -256)


_OPERATIONS: dict[str, Callable[..., Value]] = {
    "product": lambda *factors: _mp.fprod(factors),
    "divisor": lambda value: 1 / value,
    "fraction": truediv,
    "power": _raised,
    "square_root": _mp.sqrt,
    "root": _root,
    "factorial": _factorial,
    "binomial": _binomial,
}


def _meaning(items: list[Any]) -> Meaning:
    if named := _named_values(items):
        # x = 2, y = 3 is the point (2, 3), and is often written 2, 3.
        values = [_key(named[name]) for name in sorted(named)]
        return Meaning(("(", tuple(values), ")"), frozenset([list_key(values)]))
    keys = _members(items)
    has_inequality = any(item.data == "relation" and "=" not in item.children for item in items)
    if len(items) > 1 and has_inequality:  # x < 0 or x > 1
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
    return {str(found.children[0]) for found in tree.find_data("variable")} - _CONSTANTS


def _points(tree: Tree, sign: int = 1) -> list[Point]:
    return [Point(index, sign) for index in (_POINTS if _variables(tree) else _POINTS[:1])]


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
                [Point(index, fixed={name: value}).value(difference) for index in _POINTS]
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
