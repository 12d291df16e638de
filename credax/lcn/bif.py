"""Reading Bayesian networks in the Bayesian Interchange Format (BIF)."""

import re
from itertools import groupby, product
from math import prod

from credax.lcn.formula import listed, unquoted
from credax.lcn.network import Network
from credax.lcn.sentences import MAX_VALUES, check_declaration
from credax.lcn.tokens import MAX_ENTRIES, Tokens

# The entries that `default` rows may fill in all. Else a short file could take minutes to read.
MAX_DEFAULTED = 20_000

_LETTER = r'(?!//|/\*) [^\s{}()\[\];,|"]'
_QUOTED = r'"[^"\r\n]*"'
# probability ( "X" | A, B ) { (low, >=7.5) 0.1, 0.9; }  // a comment
_TOKEN = re.compile(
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


def parse_bif(text: str, source: str) -> Network:
    """The network of a BIF file, with one precise sentence for each entry of each table."""
    return _Reader(Tokens(text, source, _TOKEN)).network()


class _Reader:
    def __init__(self, tokens: Tokens) -> None:
        self.tokens = tokens
        self.values: dict[str, list[str]] = {}
        self.tables: dict[str, tuple[list[str], list[Row], list[Row]]] = {}
        # Where each variable's table starts, or its declaration while it has none.
        self.starts: dict[str, int] = {}
        self.entries = self.defaulted = 0

    def network(self) -> Network:
        tokens = self.tokens
        while tokens.word or not self.values:
            if tokens.accept("network"):
                self.words("{")
                if self.in_block():
                    tokens.expected("'property' or '}'")
            elif tokens.accept("variable"):
                self.variable()
            elif tokens.accept("probability"):
                self.table()
            else:
                tokens.expected("'network', 'variable' or 'probability'")
        for name in (name for name in self.values if name not in self.tables):
            tokens.refuse(f"{name} has no table of probabilities", self.starts[name])
        tokens.refuse_cycles({name: table[0] for name, table in self.tables.items()}, self.starts)
        return Network.from_tables(self.tables, self.values)

    def variable(self) -> None:
        tokens, at = self.tokens, self.tokens.at
        (name,) = self.names("{", 1, "one name for the variable")
        if name in self.values:
            tokens.refuse(f"{name} is declared twice", at)
        if not self.in_block():
            tokens.refuse(f"{name} needs its values, as in: type discrete [ 2 ] {{ a, b }};", at)
        for word in ("type", "discrete", "["):
            tokens.expect(word)
        size = tokens.count(f"the number of values of {name}", 1, MAX_VALUES)
        tokens.expect("]")
        tokens.expect("{")
        values = self.names("}", size, f"{size} values of {name}")
        tokens.accept(";")
        if self.in_block():
            tokens.expected("'property' or '}'")
        tokens.checked(at, check_declaration, name, values)
        self.values[name], self.starts[name] = values, at

    def table(self) -> None:
        tokens, at = self.tokens, self.tokens.at
        name, parents = self.scope()
        settings = list(product(*(self.values[parent] for parent in parents)))
        size, default = len(self.values[name]), None
        rows: dict[tuple[str, ...], Row] = {}
        tokens.expect("{")
        while self.in_block():
            start, found = tokens.at, {}
            if tokens.accept("table"):
                # The variable's own value changes slowest, and the last parent's fastest.
                numbers = self.numbers(name, size * len(settings))
                found = {each: numbers[k :: len(settings)] for k, each in enumerate(settings)}
            elif default is None and tokens.accept("default"):
                default = tokens.row(start, self.numbers(name, size))
            elif tokens.accept("("):
                setting = self.setting(name, parents)
                found = {setting: self.numbers(name, size)}
            else:
                tokens.expected("'(', 'table', one 'default' or '}'")
            for setting, numbers in found.items():
                if setting in rows:
                    tokens.refuse(f"{name} has the row ({', '.join(setting)}) twice", start)
                rows[setting] = tokens.row(start, numbers)

        self.defaulted += size * (len(settings) - len(rows)) if default else 0
        if self.defaulted > MAX_DEFAULTED:
            tokens.refuse(f"'default' rows fill more than {MAX_DEFAULTED:,} entries", at)
        table = [
            rows.get(each) or default or tokens.refuse(f"{name} lacks the row ({listed(each)})", at)
            for each in settings
        ]
        self.tables[name], self.starts[name] = (parents, table, table), at

    def scope(self) -> tuple[str, list[str]]:
        tokens, at = self.tokens, self.tokens.at
        tokens.expect("(")
        words = self.words(")")
        scope = [word for word in words if word not in (",", "|")]
        if not all(name in self.values for name in scope):
            scope = _between_commas(words)
        if not scope or "|" in words[words.index("|") + 1 if "|" in words else 0 :]:
            tokens.refuse("expected a variable and its parents, as in ( X | A, B )", at)
        if "|" in words and "," in words[: words.index("|")]:
            tokens.refuse("a table has one variable before the '|'", at)
        for name in (name for name in scope if name not in self.values):
            tokens.refuse(f"the variable {name!r} is not declared above", at)
        name, *parents = scope
        if len(set(scope)) < len(scope):
            tokens.refuse(f"the table of {name} names a variable twice", at)
        if name in self.tables:
            tokens.refuse(f"{name} has two tables", at)
        self.entries += prod(len(self.values[each]) for each in scope)
        if self.entries > MAX_ENTRIES:
            tokens.refuse(f"the tables have more than {MAX_ENTRIES:,} entries", at)
        return name, parents

    def setting(self, name: str, parents: list[str]) -> tuple[str, ...]:
        at = self.tokens.at
        setting = self.names(")", len(parents), f"a value for each parent of {name}")
        for parent, value in zip(parents, setting, strict=True):
            if value not in self.values[parent]:
                known = listed(self.values[parent])
                self.tokens.refuse(f"{parent} has no value {value!r}; its values are {known}", at)
        return tuple(setting)

    def numbers(self, name: str, count: int) -> list[float]:
        tokens, at, numbers = self.tokens, self.tokens.at, []
        while not tokens.accept(";"):
            numbers.append(tokens.number("a probability or ';'"))
            tokens.accept(",")
        if len(numbers) != count:
            tokens.refuse(f"expected {count:,} probabilities of {name}, found {len(numbers):,}", at)
        return numbers

    def in_block(self) -> bool:
        """Whether a statement follows any properties. If not, the block's end is passed."""
        while self.tokens.word.lower() == "property":
            if not self.tokens.take_matching(_PROPERTY):
                self.tokens.refuse("expected ';' at the end of the property")
        return not self.tokens.accept("}")

    def names(self, closing: str, count: int, wanted: str) -> list[str]:
        """`count` names. Spaces may part them, or else commas do and a name may hold spaces."""
        at, words = self.tokens.at, self.words(closing)
        names = _between_commas(words)
        if len(names) != count and "," not in words:
            names = words
        if len(names) != count:
            self.tokens.refuse(f"expected {wanted}, found {len(names)}", at)
        return names

    def words(self, closing: str) -> list[str]:
        """The words, commas and bars up to `closing`, which is passed."""
        tokens, words = self.tokens, []
        while not tokens.accept(closing):
            word = tokens.take_matching(_NAME) or tokens.expected(f"a name or {closing!r}")
            words.append(unquoted(word))
        return words


def _between_commas(words: list[str]) -> list[str]:
    groups = groupby(words, lambda word: word in (",", "|"))
    return [" ".join(group) for separates, group in groups if not separates]
