"""Reading files of tables: the Bayesian Interchange Format (BIF), and UAI's V-CREDAL and BAYES.

These formats ignore line ends, so they are read word by word. Errors give the line.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from itertools import groupby, product
from math import prod
from typing import Any, NoReturn, TypeVar

import numpy as np

from credax.errors import CredaxError, notify
from credax.lcn import graph
from credax.lcn.formula import listed, quote, unquoted
from credax.lcn.network import Network
from credax.lcn.sentences import MAX_VALUES, ROUNDING, check_declaration, distribution
from credax.lcn.text import LINE_END, NUMBER

Result = TypeVar("Result")

# The entries of all the tables in a file. Each becomes a sentence.
MAX_ENTRIES = 1_000_000
# Rounding to two decimals moves each number by up to the first. A row may miss 1 by the second.
_HALF_A_PERCENT, _MOST_MISSED = 0.005001, 0.05

# The entries that `default` rows may fill in all. Else a short file could take minutes to read.
MAX_DEFAULTED = 20_000

_LETTER = r'(?!//|/\*) [^\s{}()\[\];,|"]'
_QUOTED = r'"[^"\r\n]*"'
# probability ( "X" | A, B ) { (low, >=7.5) 0.1, 0.9; }  // a comment
_BIF_TOKEN = re.compile(
    rf"""
    (?: \s+ | //[^\r\n]* | /\*.*?\*/ )*+            # space and comments
    ( {_QUOTED} | (?:{_LETTER})++                   # a name in quotes, a word or a number
    | /\* | .?                                      # an unclosed comment, punctuation, or the end
    )
    """,
    re.VERBOSE | re.DOTALL,
)
# Where a name is due, brackets are part of it: (0,10] or low(kW).
_NAME = re.compile(
    rf"""{_QUOTED} | (?: {_LETTER} | [(\[] [^()\[\]{{}};|"\r\n]* [)\]] )++ | [,|]""", re.VERBOSE
)
# property position = (10, 20);
_PROPERTY = re.compile(r'(?:"[^"\r\n]*"|[^;])*+;')

Row = tuple[float, ...]

# Space and `# comments`, and then a word.
_UAI_TOKEN = re.compile(r"(?:\s+|\#[^\r\n]*)*+([^\s#]*)")
# The comment after a scope. pyAgrum writes `3 0 1 2   # Busy`, with exactly three spaces.
_SCOPE_COMMENT = re.compile(r"\d+([^\S\r\n]*\#.?)")
_PYAGRUM_COMMENT = "   # "
_OTHER_ORDER = ". The child's value must change fastest; from pgmpy, save the network as .bif"


class _Tokens:
    """A cursor. `word` is the next token, or "" at the end, and `at` is its offset in the text."""

    def __init__(self, text: str, source: str, token: re.Pattern[str]) -> None:
        """`token` matches any space and comments, and then a token as its first group."""
        self._text, self._source, self._token = text, source, token
        self._told_of_rounding, self._entries = False, 0
        self._move_to(0)

    def _move_to(self, offset: int) -> None:
        found = self._token.match(self._text, offset)
        assert found
        self.word: str = found[1]
        self.at: int = found.start(1) if self.word else len(self._text.rstrip())
        self._end = found.end()

    def take(self) -> str:
        word = self.word
        self._move_to(self._end)
        return word

    def accept(self, word: str) -> bool:
        """Pass over `word`, in any case, if it comes next."""
        return self.word.lower() == word and bool(self.take())

    def expect(self, word: str) -> None:
        if not self.accept(word):
            self.expected(repr(word))

    def take_matching(self, pattern: re.Pattern[str]) -> str | None:
        """Pass over what `pattern` matches here, whichever tokens it is made of."""
        if found := pattern.match(self._text, self.at):
            self._move_to(found.end())
        return found[0] if found else None

    def number(self, wanted: str = "a probability") -> float:
        if not NUMBER.fullmatch(self.word):
            self.expected(wanted)
        return float(self.take())

    def count(self, wanted: str, least: int, most: int) -> int:
        digits = self.word.isascii() and self.word.isdigit() and len(self.word) < 20
        if not (digits and least <= int(self.word) <= most):
            self.expected(f"{wanted} ({least:,}{f' to {most:,}' * (most > least)})")
        return int(self.take())

    def checked(self, at: int, function: Callable[..., Result], *arguments: Any) -> Result:
        """`function(*arguments)`, whose complaint is about the text at the offset `at`."""
        try:
            return function(*arguments)
        except CredaxError as error:
            self.refuse(str(error), at)

    def row(self, at: int, numbers: Sequence[float]) -> tuple[float, ...]:
        """The distribution written at the offset `at`. Rounding to two decimals earns a notice."""
        if abs(sum(numbers) - 1) <= ROUNDING or any(each != round(each, 2) for each in numbers):
            return self.checked(at, distribution, numbers)
        allowed = min(_HALF_A_PERCENT * len(numbers), _MOST_MISSED)
        rescaled = self.checked(at, distribution, numbers, allowed)
        if not self._told_of_rounding:
            self._told_of_rounding = True
            self.notice(
                f"the probabilities sum to {sum(numbers):g}. This row, and any other that was "
                "rounded to two decimals, is rescaled to sum to 1",
                at,
            )
        return rescaled

    def add_table(self, entries: int, at: int) -> None:
        """Count a table, which starts at the offset `at`, towards the file's limit."""
        self._entries += entries
        if self._entries > MAX_ENTRIES:
            self.refuse(f"the tables have more than {MAX_ENTRIES:,} entries", at)

    def refuse_cycles(self, parents: Mapping[str, Sequence[str]], at: Mapping[str, int]) -> None:
        """Tables describe a network only if no variable is its own ancestor."""
        if cycle := sorted(graph.cycle(parents), key=at.__getitem__):
            self.refuse(f"the parents of {listed(cycle)} form a cycle", at[cycle[-1]])

    def expected(self, wanted: str) -> NoReturn:
        self.refuse(f"expected {wanted}, found {quote(self.word) if self.word else 'the end'}")

    def refuse(self, cause: str, at: int | None = None) -> NoReturn:
        raise CredaxError(f"{self._place(at)}: {cause}") from None

    def notice(self, text: str, at: int) -> None:
        notify(f"{self._place(at)}: {text}")

    def _place(self, at: int | None) -> str:
        line = len(LINE_END.findall(self._text, 0, self.at if at is None else at)) + 1
        return f"{self._source}, line {line}"


def parse_bif(text: str, source: str) -> Network:
    """The network of a BIF file, with one precise sentence for each entry of each table."""
    return _BifReader(text, source).network()


class _BifReader(_Tokens):
    def __init__(self, text: str, source: str) -> None:
        super().__init__(text, source, _BIF_TOKEN)
        self.values: dict[str, list[str]] = {}
        self.tables: dict[str, tuple[list[str], list[Row], list[Row]]] = {}
        # Where each variable's table starts, or its declaration while it has none.
        self.starts: dict[str, int] = {}
        self.defaulted = 0

    def network(self) -> Network:
        while self.word or not self.values:
            if self.accept("network"):
                self.words("{")
                if self.in_block():
                    self.expected("'property' or '}'")
            elif self.accept("variable"):
                self.variable()
            elif self.accept("probability"):
                self.table()
            else:
                self.expected("'network', 'variable' or 'probability'")
        for name in (name for name in self.values if name not in self.tables):
            self.refuse(f"{name} has no table of probabilities", self.starts[name])
        self.refuse_cycles({name: table[0] for name, table in self.tables.items()}, self.starts)
        return Network.from_tables(self.tables, self.values)

    def variable(self) -> None:
        at = self.at
        (name,) = self.names("{", 1, "one name for the variable")
        if name in self.values:
            self.refuse(f"{name} is declared twice", at)
        if not self.in_block():
            self.refuse(f"{name} needs its values, as in: type discrete [ 2 ] {{ a, b }};", at)
        for word in ("type", "discrete", "["):
            self.expect(word)
        size = self.count(f"the number of values of {name}", 1, MAX_VALUES)
        self.expect("]")
        self.expect("{")
        values = self.names("}", size, f"{size} values of {name}")
        self.accept(";")
        if self.in_block():
            self.expected("'property' or '}'")
        self.checked(at, check_declaration, name, values)
        self.values[name], self.starts[name] = values, at

    def table(self) -> None:
        at = self.at
        name, parents = self.scope()
        settings = list(product(*(self.values[parent] for parent in parents)))
        size, default = len(self.values[name]), None
        rows: dict[tuple[str, ...], Row] = {}
        self.expect("{")
        while self.in_block():
            start, found = self.at, {}
            if self.accept("table"):
                # The variable's own value changes slowest, and the last parent's fastest.
                numbers = self.numbers(name, size * len(settings))
                found = {each: numbers[k :: len(settings)] for k, each in enumerate(settings)}
            elif default is None and self.accept("default"):
                default = self.row(start, self.numbers(name, size))
            elif self.accept("("):
                setting = self.setting(name, parents)
                found = {setting: self.numbers(name, size)}
            else:
                self.expected("'(', 'table', one 'default' or '}'")
            for setting, numbers in found.items():
                if setting in rows:
                    self.refuse(f"{name} has the row ({', '.join(setting)}) twice", start)
                rows[setting] = self.row(start, numbers)

        self.defaulted += size * (len(settings) - len(rows)) if default else 0
        if self.defaulted > MAX_DEFAULTED:
            self.refuse(f"'default' rows fill more than {MAX_DEFAULTED:,} entries", at)
        table = [
            rows.get(each) or default or self.refuse(f"{name} lacks the row ({listed(each)})", at)
            for each in settings
        ]
        self.tables[name], self.starts[name] = (parents, table, table), at

    def scope(self) -> tuple[str, list[str]]:
        at = self.at
        self.expect("(")
        words = self.words(")")
        scope = [word for word in words if word not in (",", "|")]
        if not all(name in self.values for name in scope):
            scope = _between_commas(words)
        if not scope or "|" in words[words.index("|") + 1 if "|" in words else 0 :]:
            self.refuse("expected a variable and its parents, as in ( X | A, B )", at)
        if "|" in words and "," in words[: words.index("|")]:
            self.refuse("a table has one variable before the '|'", at)
        for name in (name for name in scope if name not in self.values):
            self.refuse(f"the variable {name!r} is not declared above", at)
        name, *parents = scope
        if len(set(scope)) < len(scope):
            self.refuse(f"the table of {name} names a variable twice", at)
        if name in self.tables:
            self.refuse(f"{name} has two tables", at)
        self.add_table(prod(len(self.values[each]) for each in scope), at)
        return name, parents

    def setting(self, name: str, parents: list[str]) -> tuple[str, ...]:
        at = self.at
        setting = self.names(")", len(parents), f"a value for each parent of {name}")
        for parent, value in zip(parents, setting, strict=True):
            if value not in self.values[parent]:
                known = listed(self.values[parent])
                self.refuse(f"{parent} has no value {value!r}; its values are {known}", at)
        return tuple(setting)

    def numbers(self, name: str, count: int) -> list[float]:
        at, numbers = self.at, []
        while not self.accept(";"):
            numbers.append(self.number("a probability or ';'"))
            self.accept(",")
        if len(numbers) != count:
            self.refuse(f"expected {count:,} probabilities of {name}, found {len(numbers):,}", at)
        return numbers

    def in_block(self) -> bool:
        """Whether a statement follows any properties. If not, the block's end is passed."""
        while self.word.lower() == "property":
            if not self.take_matching(_PROPERTY):
                self.refuse("expected ';' at the end of the property")
        return not self.accept("}")

    def names(self, closing: str, count: int, wanted: str) -> list[str]:
        """`count` names. Spaces may part them, or else commas do and a name may hold spaces."""
        at, words = self.at, self.words(closing)
        names = _between_commas(words)
        if len(names) != count and "," not in words:
            names = words
        if len(names) != count:
            self.refuse(f"expected {wanted}, found {len(names)}", at)
        return names

    def words(self, closing: str) -> list[str]:
        """The words, commas and bars up to `closing`, which is passed."""
        words = []
        while not self.accept(closing):
            word = self.take_matching(_NAME) or self.expected(f"a name or {closing!r}")
            words.append(unquoted(word))
        return words


def _between_commas(words: list[str]) -> list[str]:
    groups = groupby(words, lambda word: word in (",", "|"))
    return [" ".join(group) for separates, group in groups if not separates]


def parse_uai(text: str, source: str) -> Network:
    """The network of a UAI file, with the variables X0, X1, ... and the values 0, 1, ..."""
    tokens = _Tokens(text, source, _UAI_TOKEN)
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


def _scopes(tokens: _Tokens, sizes: dict[str, int]) -> tuple[dict[str, list[str]], dict[str, int]]:
    """Each variable's parents, in the order of the tables, and where its scope names it."""
    parents: dict[str, list[str]] = {}
    ends = {}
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
        tokens.add_table(prod(sizes[each] for each in scope), at)
        parents[name], ends[name] = given, end
    tokens.refuse_cycles(parents, ends)
    return parents, ends


def _is_pyagrums(tokens: _Tokens, text: str, ends: list[int]) -> bool:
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


def _vertices(tokens: _Tokens, name: str, size: int) -> list[tuple[float, ...]]:
    at = tokens.at
    numbers = tokens.count(f"the count of numbers in a row of {name}", size, MAX_ENTRIES)
    if numbers % size:
        tokens.refuse(f"{name} has {size} values, so {numbers} numbers are no whole vertices", at)
    return [_distribution(tokens, name, size) for _ in range(numbers // size)]


def _distribution(tokens: _Tokens, name: str, size: int) -> tuple[float, ...]:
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
