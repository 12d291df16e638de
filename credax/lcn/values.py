"""Atoms that give a variable one of its values, such as `Weather=rain`, and their spelling."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

from credax.errors import CredaxError
from credax.lcn.formula import ATOM, KEYWORDS, Formula

# A variable's named values, or (False, True).
Values = tuple[str, ...] | tuple[bool, bool]

MAX_VALUES = 256

QUOTED = r'"[^"]*"'
# A bare value runs up to a space or an operator, so `5-12`, `>=7.5` and `Asy/Patch` need no quotes.
BARE_VALUE = r"""[^\s"'#:;,(){}|&^!~¬∧∨⊕=][^\s"#:;,(){}|&^!~¬∧∨⊕]*"""
NAME = rf"(?:{ATOM.pattern}|{QUOTED})"
VALUE = rf"(?:{BARE_VALUE}|{QUOTED})"
# Weather=rain, Weather != sun, "sea state" = "very rough"
COMPARISON = re.compile(
    rf"""(?P<name>{NAME}) \s* (?P<relation>!=|≠|==?) \s* (?P<value>{VALUE})""", re.VERBOSE
)

_BARE_VALUE = re.compile(BARE_VALUE)
_MOST_LISTED = 20


def written_name(name: str) -> str:
    """A variable's name as text holds it, in quotes if it needs them."""
    return name if ATOM.fullmatch(name) and name.lower() not in KEYWORDS else f'"{name}"'


def written_value(value: str) -> str:
    return value if _BARE_VALUE.fullmatch(value) else f'"{value}"'


def unquoted(word: str) -> str:
    """A name without its quotes. A pasted no-break space is a space."""
    return word.strip('"').replace("\xa0", " ")


def value_atom(name: str, value: str) -> str:
    """The atom which says that the variable `name` has this value."""
    return f"{written_name(name)}={written_value(value)}"


def value_formulas(name: str, values: Values) -> tuple[Formula, ...]:
    """For each of a variable's `values`, the formula which says that it has that value."""
    if isinstance(values[0], bool):
        atom = Formula.atom(name)
        return ~atom, atom
    return tuple(Formula(value_atom(name, str(value))) for value in values)


@lru_cache(maxsize=65_536)
def split_atom(atom: str) -> tuple[str, str | None]:
    """An atom's variable and value. A Boolean atom is its own variable, and has the value None."""
    found = COMPARISON.fullmatch(atom)
    return (unquoted(found["name"]), unquoted(found["value"])) if found else (atom, None)


def variables_of(atoms: Iterable[str]) -> tuple[str, ...]:
    """The variables of some atoms, each once, in order of first appearance."""
    return tuple(dict.fromkeys(split_atom(atom)[0] for atom in atoms))


def check_declaration(name: str, values: Sequence[str]) -> None:
    for word in (name, *values):
        if not (isinstance(word, str) and word and word.isprintable()) or '"' in word:
            raise CredaxError(
                f"{word!r} cannot name a variable or a value: "
                "use printable text without double quotes"
            )
    if not 1 <= len(values) <= MAX_VALUES:
        raise CredaxError(f"{name} has {len(values):,} values, and may have 1 to {MAX_VALUES}")
    if repeated := [value for value in values if values.count(value) > 1]:
        raise CredaxError(f"{name} has the value {repeated[0]!r} twice")


def check_declared(atom: str, declared: Mapping[str, Sequence[str]]) -> None:
    """An atom must be an undeclared name, or give a declared variable one of its values."""
    name, value = split_atom(atom)
    if name not in declared:
        if value is not None:
            raise CredaxError(
                f"{name} has no declared values. If it is Boolean, write {name} or !{name}; "
                f"otherwise declare them as {written_name(name)} in {{{written_value(value)}, ...}}"
            )
    elif value not in declared[name]:
        fault = f"has no value {value!r}"
        if value is None:
            fault = f"needs a value, as in {value_atom(name, declared[name][0])}"
        raise CredaxError(
            f"{name} {fault}; its values are {listed(map(written_value, declared[name]))}"
        )


def listed(names: Iterable[str]) -> str:
    """The first few names, for a message."""
    names = list(names)
    return ", ".join(names[:_MOST_LISTED]) + (", ..." if len(names) > _MOST_LISTED else "")
