"""Reading UAI files: V-CREDAL, whose rows are lists of vertices, and BAYES."""

import re
from math import prod
from typing import Any

import numpy as np

from credax.errors import CredaxError
from credax.lcn.network import Network
from credax.lcn.sentences import MAX_VALUES
from credax.lcn.tokens import MAX_ENTRIES, Tokens

# Space and `# comments`, and then a word.
_TOKEN = re.compile(r"(?:\s+|\#[^\r\n]*)*+([^\s#]*)")
# The comment after a scope. pyAgrum writes `3 0 1 2   # Busy`, with exactly three spaces.
_SCOPE_COMMENT = re.compile(r"\d+([^\S\r\n]*\#.?)")
_PYAGRUM_COMMENT = "   # "
_OTHER_ORDER = ". The child's value must change fastest; from pgmpy, save the network as .bif"


def parse_uai(text: str, source: str) -> Network:
    """The network of a UAI file, with the variables X0, X1, ... and the values 0, 1, ..."""
    tokens = Tokens(text, source, _TOKEN)
    credal = tokens.accept("v-credal")
    if not (credal or tokens.accept("bayes")):
        tokens.expected("V-CREDAL or BAYES")
    count = tokens.count("the number of variables", 1, MAX_ENTRIES)
    sizes = {
        f"X{number}": tokens.count(f"the number of values of X{number}", 1, MAX_VALUES)
        for number in range(count)
    }
    tokens.count("the number of tables, one for each variable", count, count)

    tables: dict[str, tuple[Any, ...]] = {}
    scopes, ends = _scopes(tokens, sizes)
    # With fewer than two parents, the rows have only one order.
    order_matters = not credal and any(len(parents) > 1 for parents in scopes.values())
    first_fastest = order_matters and _is_pyagrums(tokens, text, list(ends.values()))
    for name, parents in scopes.items():
        shape, size = [sizes[parent] for parent in parents], sizes[name]
        if credal:
            rows = [_vertices(tokens, name, size) for _ in range(prod(shape))]
            tables[name] = parents, [rows[place] for place in _places_in_file(shape)]
        else:
            entries = prod(shape) * size
            tokens.count(f"the number of entries of {name}", entries, entries)
            try:
                table = [_distribution(tokens, name, size) for _ in range(prod(shape))]
            except CredaxError as error:
                raise CredaxError(f"{error}{_OTHER_ORDER if parents else ''}") from None
            if first_fastest:
                table = [table[place] for place in _row_numbers(shape[::-1]).ravel(order="F")]
            tables[name] = parents, table, table
    if tokens.word:
        tokens.expected("the end of the file after the last table")
    return Network.from_tables(tables, {name: range(size) for name, size in sizes.items()})


def _scopes(tokens: Tokens, sizes: dict[str, int]) -> tuple[dict[str, list[str]], dict[str, int]]:
    """Each variable's parents, in the order of the tables, and where its scope names it."""
    parents: dict[str, list[str]] = {}
    ends, entries = {}, 0
    for _ in sizes:
        at = tokens.at
        length = tokens.count("the size of a scope", 1, len(sizes))
        scope = []
        for _ in range(length):
            end = tokens.at
            scope.append(f"X{tokens.count('a variable', 0, len(sizes) - 1)}")
        *given, name = scope
        if len(set(scope)) < length:
            tokens.refuse("the scope names a variable twice", at)
        if name in parents:
            tokens.refuse(f"{name} has two tables; a scope ends with its child", at)
        entries += prod(sizes[each] for each in scope)
        if entries > MAX_ENTRIES:
            tokens.refuse(f"the tables have more than {MAX_ENTRIES:,} entries", at)
        parents[name], ends[name] = given, end
    tokens.refuse_cycles(parents, ends)
    return parents, ends


def _is_pyagrums(tokens: Tokens, text: str, ends: list[int]) -> bool:
    """Whether pyAgrum wrote the file. Against the format, it has the first parent change fastest.

    Its mark is a comment with the child's name after every scope.
    """
    comments = [found[1] for end in ends if (found := _SCOPE_COMMENT.match(text, end))]
    if len(comments) < len(ends):
        return False
    if set(comments) != {_PYAGRUM_COMMENT}:
        tokens.refuse(
            "a comment after every scope is the mark of pyAgrum, which orders rows in its own way, "
            "but the spacing is not pyAgrum's. If the last parent changes fastest, remove these "
            "comments. If pyAgrum wrote the file, save it again, or as .bif",
            ends[0],
        )
    tokens.notice("read as pyAgrum writes it, with the first parent changing fastest", ends[0])
    return True


def _vertices(tokens: Tokens, name: str, size: int) -> list[tuple[float, ...]]:
    at = tokens.at
    numbers = tokens.count(f"the count of numbers in a row of {name}", size, MAX_ENTRIES)
    if numbers % size:
        tokens.refuse(f"{name} has {size} values, so {numbers} numbers are no whole vertices", at)
    return [_distribution(tokens, name, size) for _ in range(numbers // size)]


def _distribution(tokens: Tokens, name: str, size: int) -> tuple[float, ...]:
    at = tokens.at
    numbers = [tokens.number(f"a probability of {name}") for _ in range(size)]
    return tokens.row(at, numbers)


def _places_in_file(shape: list[int]) -> list[int]:
    """Where a V-CREDAL file has each row, for the rows in order with the last parent fastest.

    This is the order in which CREMA reads them. Take the nth setting of the parents with the first
    parent fastest, and find its place m with the last fastest. The nth row of the file belongs to
    the mth setting with the first fastest. For 2 and 3 values that is 00, 11, 10, 02, 01, 12.
    """
    last_fastest = _row_numbers(shape).ravel(order="F")
    places: list[int] = np.argsort(last_fastest[last_fastest]).tolist()
    return places


def _row_numbers(shape: list[int]) -> np.ndarray:
    """Each row's place when the last parent changes fastest, with an axis for each parent."""
    # A parent with one value changes no order, and NumPy allows only so many axes.
    return np.arange(prod(shape)).reshape([size for size in shape if size > 1])
