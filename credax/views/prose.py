"""Users' and models' text as HTML, with its markdown and maths rendered and its claims marked.

The parser only says where the structure is. Every character shown is cut from the source and
escaped here, so a claim's place in the source is its place on the page.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import pairwise, starmap
from typing import NamedTuple

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token
from markupsafe import Markup, escape

from credax.plumbing.printing import showable
from credax.views.formulas import Typeset, formulas, on_a_line, short_formulas

_MASK = "\ue000"  # stands for each character of a formula while the markdown is parsed
_CONTENT = re.compile(rf"[^\W_]|{_MASK}")
# 3*4*5 and __init__ are not emphasis.
_LITERAL = re.compile(r"""_++|(?<=[^\s("'\[*])\*++(?=[^\s.,:;!?)"'\]])""")
# The style sheet swaps these two. An untrusted notebook drops it and the MathML tags, and would
# show a half as "12". It drops the `hidden` attribute too, but keeps an inline style.
_FORMULA = Markup(
    '<span class="formula" title="{latex}">'
    '<span class="typeset" style="display:none">{mathml}</span>'
    '<span class="latex">{latex}</span></span>'
)


class Mark(NamedTuple):
    """Characters `start` to `end` make the claim numbered `claim`, whose arithmetic may fail."""

    start: int
    end: int
    claim: int
    failed: bool


class Prose(NamedTuple):
    """A text with its maths and markdown rendered, and as it was written."""

    rendered: Markup
    source: Markup


def prose(text: str, marks: Sequence[Mark] = (), maths: bool = True) -> Prose:
    """Render `text`, with its `marks` in order. Links and HTML stay as typed."""
    found = list(formulas(text)) if maths else []
    source, writer = _Writer(text, (), marks).as_typed(), _Writer(text, found, marks)
    tokens = _flat(_PARSER.parse(writer.masked))
    if any(token.type not in _PLAIN for token in tokens) and (html := writer.markdown(tokens)):
        return Prose(Markup('<div class="markdown">{}</div>').format(html), source)
    return Prose(writer.as_typed(), source)


def phrase(text: str, maths: bool = True) -> Markup:
    """An answer or option, with its maths rendered."""
    return _Writer(text, short_formulas(text) if maths else ()).as_typed()


def sentence(text: str, maths: bool = True) -> Markup:
    """A claim, with its emphasis and code rendered too. A minus at its start opens no list."""
    writer = _Writer(text, short_formulas(text) if maths else ())
    return writer.markdown(_flat(_PARSER.parseInline(writer.masked))) or writer.as_typed()


def plain_text(text: str, maths: bool = True) -> str:
    """What `sentence` shows, for a drawing, a list or a search, where no HTML can go."""
    tokens = _PARSER.parseInline(on_a_line(text) if maths else text)
    return "".join(token.content for token in _flat(tokens))


def _literal(state: StateInline, silent: bool) -> bool:
    if found := _LITERAL.match(state.src, state.pos, state.posMax):
        state.pending += "" if silent else found[0]
        state.pos = found.end()
    return bool(found)


_PARSER = MarkdownIt("zero").enable(
    ["heading", "list", "blockquote", "table", "hr", "fence", "code", "backticks", "emphasis"]
)
_PARSER.inline.ruler.before("emphasis", "literal", _literal)
_PLAIN = ("paragraph_open", "text", "paragraph_close")


def _flat(tokens: Sequence[Token]) -> list[Token]:
    flat: list[Token] = []
    for token in tokens:
        flat += (token.children or ()) if token.type == "inline" else [token]
    return flat


class _Unplaced(Exception):
    """The parser changed or dropped some of the text, as it does with a table's spare cells."""


class _Writer:
    """Writes one text from its start to its end. `masked` is that text for the parser."""

    def __init__(self, text: str, found: Sequence[Typeset], marks: Sequence[Mark] = ()) -> None:
        self._text, self._marks = showable(text), marks
        self._mathml = {formula.start: formula.mathml for formula in found}
        # The text is cut where a claim or a formula starts or ends, but never inside a formula.
        characters = list(self._text)
        cuts = {place for mark in marks for place in (mark.start, mark.end)}
        for start, end, _ in found:
            characters[start:end] = _MASK * (end - start)
            cuts.difference_update(range(start, end))
            cuts.update((start, end))
        self._cuts = sorted(cuts)
        self.masked = "".join(characters)
        self._one_line = self.masked.replace("\n", " ")
        self._position = 0
        self._named: set[int] = set()

    def as_typed(self) -> Markup:
        """With its formulas and claims, but with any markdown left as it is."""
        self._named.clear()
        return Markup(self._stretch(0, len(self._text)))

    def markdown(self, tokens: Sequence[Token]) -> Markup | None:
        """None if the `tokens` do not hold all of the text."""
        try:
            html = "".join(map(self._token, tokens))
        except _Unplaced:
            return None
        return None if _CONTENT.search(self.masked, self._position) else Markup(html)

    def _stretch(self, start: int, end: int) -> str:
        inner = self._cuts[bisect_right(self._cuts, start) : bisect_left(self._cuts, end)]
        pieces = pairwise([start, *inner, end]) if start < end else ()
        return "".join(starmap(self._piece, pieces))

    def _piece(self, start: int, end: int) -> str:
        """A formula, or text between two cuts, inside a span for each claim that it is part of."""
        html = escape(self._text[start:end])
        if start in self._mathml:
            html = _FORMULA.format(latex=html, mathml=self._mathml[start])
        for mark in reversed(self._marks):
            if mark.start < end and start < mark.end:
                name = "" if mark.claim in self._named else f' data-name="C{mark.claim + 1}"'
                classes = "claim failed" if mark.failed else "claim"
                html = Markup(
                    f'<span class="{classes}" data-node="{mark.claim}"{name}>{html}</span>'
                )
                self._named.add(mark.claim)
        return html

    def _token(self, token: Token) -> str:
        tag = "h5" if token.type.startswith("heading") else token.tag
        if token.type == "text":
            return self._content(token.content)
        if token.type == "code_inline":
            return f"<code>{self._content(token.content)}</code>"
        if token.type in ("fence", "code_block"):
            self._find(token.info.strip())
            return f'<pre class="{token.type}">{self._content(token.content.rstrip())}</pre>'
        if token.type == "list_item_open" and token.info:
            self._find(token.info)
            return f'<li value="{int(token.info)}">'  # a browser would number the steps anew
        if token.hidden:
            return ""
        return f"</{tag}>" if token.nesting < 0 else f"<{tag}>"

    def _content(self, content: str) -> str:
        """Line by line, since the parser takes a list's indentation out of the lines."""
        lines: list[str] = []
        for line in content.split("\n"):
            words = line.lstrip() if lines else line
            indent = line[: len(line) - len(words)]
            lines.append(indent + self._stretch(*self._find(words)))
        return "\n".join(lines)

    def _find(self, words: str) -> tuple[int, int]:
        """Where `words` come next. Only markdown's own signs may be passed over."""
        start = self._one_line.find(words, self._position)
        if start < 0 or _CONTENT.search(self.masked, self._position, start):
            raise _Unplaced
        self._position = start + len(words)
        return start, self._position
