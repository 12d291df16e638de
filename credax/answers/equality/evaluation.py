"""The value of an expression's tree at a sample point, to 250 digits.

Two expressions that agree at every point are taken to be equal. Nothing is simplified, so the work
grows only with the length of the expression.
"""

import math
import threading
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from hashlib import shake_128
from typing import Any

import mpmath
from lark import Token, Tree

from credax.answers.equality.keys import PLACES, Rounded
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


def rounded(value: Value) -> Rounded:
    """A value to `PLACES` decimal places."""
    scaled = value * 10**PLACES
    return Rounded(real=int(_mp.nint(scaled.real)), imaginary=int(_mp.nint(scaled.imag)))


@dataclass(frozen=True)
class Point:
    """Gives every variable a value. `sign` is what ± stands for, and `fixed` overrides variables.

    Whatever has no value, or one out of range, raises ArithmeticError.
    """

    index: int
    sign: int = 1
    fixed: Mapping[str, int] = field(default_factory=dict)
    degree: Value = 1

    def value(self, tree: Tree) -> Value:
        """The value of an expression."""
        rule = getattr(self, f"_{tree.data}", None)
        if rule is None:
            raise ArithmeticError(f"a {tree.data} is no number")
        value = rule(*tree.children)
        if value and not (_mp.isfinite(value) and abs(_mp.mag(value)) <= _MAX_BITS):
            raise OverflowError
        if value.imag and _mp.mag(value.imag) < _mp.mag(value) - _NOISE_BITS:
            return value.real
        return value if value.imag else value.real

    def _number(self, digits: Token) -> Value:
        return _mp.mpf(str(digits))

    def _variable(self, name: Token) -> Value:
        if name in self.fixed:
            return _mp.mpf(self.fixed[name])
        if name in CONSTANTS:
            return {"$π": +_mp.pi, "$e": +_mp.e, "$i": _mp.j, "$∞": _arbitrary("∞")}[name]
        # At the middle points neighbouring letters take opposite signs.
        flips = 2 <= self.index <= 5 and ord(name[1]) >> (self.index - 2) & 1
        return _arbitrary(f"{name} {self.index}") * _SIZES[self.index] * (-1 if flips else 1)

    def _items(self, *items: Tree) -> Value:
        if len(items) > 1:
            raise ArithmeticError("a list is no number")
        return self.value(items[0])

    _braces = _items

    def _brackets(self, opening: Token, items: Tree, closing: Token) -> Value:
        return self.value(items)

    def _signed(self, sign: Token, operand: Tree) -> Value:
        return {"+": 1, "-": -1, "±": self.sign, "∓": -self.sign}[sign] * self.value(operand)

    def _sum(self, first: Tree, *rest: Any) -> Value:
        terms = [self.value(first), *map(self._signed, rest[::2], rest[1::2])]
        return _without_noise(_mp.fsum(terms), scale=max(map(abs, terms)))

    def _product(self, *factors: Tree) -> Value:
        return _mp.fprod(map(self.value, factors))

    _argument = _product

    def _divisor(self, operand: Tree) -> Value:
        return 1 / self.value(operand)

    def _fraction(self, numerator: Tree, denominator: Tree) -> Value:
        return self.value(numerator) / self.value(denominator)

    def _degrees(self, angle: Tree) -> Value:
        return self.value(angle) * self.degree

    def _power(self, base: Tree, exponent: Tree) -> Value:
        return _raised(self.value(base), self.value(exponent))

    def _square_root(self, radicand: Tree) -> Value:
        return _mp.sqrt(self.value(radicand))

    def _root(self, degree: Tree, radicand: Tree) -> Value:
        order, value = self.value(degree), self.value(radicand)
        if not value.imag and value < 0 and (_whole(order) or 0) % 2:
            return -_raised(-value, 1 / order)
        return _raised(value, 1 / order)

    def _factorial(self, operand: Tree) -> Value:
        value = self.value(operand)
        count = _whole(value)
        if operand.data == "factorial" or count is None or not 0 <= count <= _MAX_FACTORIAL:
            return _unevaluated(f"factorial of {operand.data == 'factorial'}", value)
        return _mp.mpf(math.factorial(count))

    def _binomial(self, upper: Tree, lower: Tree) -> Value:
        total, chosen = self.value(upper), self.value(lower)
        count = _whole(chosen)
        if count is None or not 0 <= count <= _MAX_CHOSEN:
            return _unevaluated("binomial", total, chosen)
        return _mp.fprod((total - taken) / (taken + 1) for taken in range(count))

    def _call(self, function: Token, base: Tree | None, power: Tree | None, operand: Tree) -> Value:
        name = _ALIASES.get(function[1:], function[1:])
        powers = [self.value(power.children[0])] if power else []
        factors = []
        if operand.data == "argument":
            # Brackets end an argument: sin(x)^2 y is the square of a sine, times y.
            first, *others = operand.children
            inner = first.children[0] if first.data == "power" else first
            if inner.data == "brackets":
                operand, factors = inner, others
                powers += [self.value(first.children[1])] if inner is not first else []
        within = Point(self.index, self.sign, self.fixed, degree=_mp.pi / 180)
        argument = (within if name in _TRIGONOMETRIC else self).value(operand)
        if name == "log":
            value = _mp.ln(argument) / _mp.ln(self.value(base.children[0]) if base else 10)
        elif base:
            raise ArithmeticError(f"{name} takes no base")
        else:
            value = _applied(name, argument)
        for exponent in powers:
            if name not in _TRIGONOMETRIC and rounded(exponent).real < 0:
                raise ArithmeticError("this may be an inverse function")
            value = _raised(value, exponent)
        return value * self._product(*factors)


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
    if base and abs(exponent) * abs(_mp.ln(base, prec=53)) > _MAX_BITS:
        is_whole_power_of_minus_one = base == -1 and _whole(exponent) is not None
        if not is_whole_power_of_minus_one:
            return _unevaluated("power", base, exponent)
    whole = _whole(exponent)
    value = base ** (exponent if whole is None else whole)
    if base and abs(_mp.mag(value)) > _MAX_BITS:
        return _unevaluated("power", base, exponent)
    return value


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
    return _arbitrary(f"{name} {[tuple(rounded(argument)) for argument in arguments]}")


@lru_cache(maxsize=1024)
def _arbitrary(label: str) -> Value:
    """A number between 1 and 2 that depends on the label alone."""
    return 1 + _mp.ldexp(int.from_bytes(shake_128(label.encode()).digest(32)), -256)
