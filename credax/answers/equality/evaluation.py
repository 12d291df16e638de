"""The value of an expression's tree at a sample point, to 250 digits.

Two expressions that agree at every point are taken to be equal. Nothing is simplified, so the work
grows only with the length of the expression.
"""

import math
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from hashlib import shake_128
from operator import truediv
from typing import Any

import mpmath
from lark import Token, Tree

from credax.answers.equality.keys import PLACES
from credax.plumbing.limits import MAX_FORMULA_DIGITS

# A real or complex number of mpmath, which has no type for either.
Value = Any

CONSTANTS = frozenset(("$π", "$e", "$i", "$∞"))
# The size of the variables at each point. Both signs and several sizes occur, so that |x - 5|
# differs from x - 5 and from 5 - x.
_SIZES = (1, -1, 0.25, 3, 11, 40, -40)
POINTS = range(len(_SIZES))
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
LOCK = threading.Lock()
_mp = mpmath.mp.clone()
_mp.dps = _WORKING_DIGITS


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
        if name in CONSTANTS:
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
