"""Users' and models' text as HTML, with its markdown and maths rendered and its claims marked.

The parser only says where the structure is. Every character shown is cut from the source and
escaped here, so a claim's place in the source is its place on the page.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeVar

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


Span = TypeVar("Span", Typeset, Mark)


class Prose(NamedTuple):
    """A text in two forms. `source` is None if rendering changes nothing."""

    rendered: Markup
    source: Markup | None


def prose(text: str, marks: Sequence[Mark] = (), maths: bool = True) -> Prose:
    """Render `text`. `marks` are in order and do not overlap. Links and HTML stay as typed."""
    text = showable(text)
    found = list(formulas(text)) if maths else []
    source = _Writer(text, (), marks).stretch(0, len(text))
    try:
        tokens = _PARSER.parse(_masked(text, found))
        if any(token.type not in _PLAIN for token in _flat(tokens)):
            html = _Writer(text, found, marks).markdown(tokens)
            return Prose(Markup('<div class="markdown">{}</div>').format(html), source)
    except _Unplaced:
        pass
    if found:
        return Prose(_Writer(text, found, marks).stretch(0, len(text)), source)
    return Prose(source, None)


def phrase(text: str, maths: bool = True) -> Markup:
    """An answer or option, with its maths rendered."""
    text = showable(text)
    return _Writer(text, short_formulas(text) if maths else (), ()).stretch(0, len(text))


def sentence(text: str, maths: bool = True) -> Markup:
    """A claim, with its emphasis and code rendered too. A minus at its start opens no list."""
    text = showable(text)
    found = short_formulas(text) if maths else []
    try:
        return _Writer(text, found, ()).markdown(_PARSER.parseInline(_masked(text, found)))
    except _Unplaced:
        return phrase(text, maths)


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


def _masked(text: str, found: Sequence[Typeset]) -> str:
    parts, position = [], 0
    for start, end, _ in found:
        parts += [text[position:start], _MASK * (end - start)]
        position = end
    return "".join([*parts, text[position:]])


def _flat(tokens: Sequence[Token]) -> Iterator[Token]:
    for token in tokens:
        yield from (token.children or ()) if token.type == "inline" else [token]


class _Unplaced(Exception):
    """The parser changed or dropped some of the text, as it does with a table's spare cells."""


class _Writer:
    """Writes one text once, from its start to its end."""

    def __init__(self, text: str, found: Sequence[Typeset], marks: Sequence[Mark]) -> None:
        self._text, self._formulas, self._marks = text, found, marks
        self._masked = _masked(text, found).replace("\n", " ")
        self._position = 0
        self._named: set[int] = set()

    def markdown(self, tokens: Sequence[Token]) -> Markup:
        html = "".join(map(self._token, _flat(tokens)))
        if _CONTENT.search(self._masked, self._position):
            raise _Unplaced
        return Markup(html)

    def stretch(self, start: int, end: int) -> Markup:
        """Characters `start` to `end`. A formula is never split, and bears each claim in it."""
        parts = []
        while start < end:
            formula = _next(self._formulas, start)
            if formula and formula.start <= start:
                stop, latex = formula.end, self._text[formula.start : formula.end]
                html = str(_FORMULA.format(latex=latex, mathml=formula.mathml))
            else:
                stop = min(end, formula.start if formula else end)
                if mark := _next(self._marks, start):
                    stop = min(stop, mark.start if mark.start > start else mark.end)
                html = str(escape(self._text[start:stop]))
            parts.append(self._marked(html, start, stop))
            start = stop
        return Markup("".join(parts))

    def _marked(self, html: str, start: int, end: int) -> str:
        openings = []
        while (mark := _next(self._marks, start)) and mark.start < end:
            name = "" if mark.claim in self._named else f' data-name="C{mark.claim + 1}"'
            classes = "claim failed" if mark.failed else "claim"
            openings.append(f'<span class="{classes}" data-node="{mark.claim}"{name}>')
            self._named.add(mark.claim)
            start = mark.end
        return "".join(openings) + html + "</span>" * len(openings)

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
            lines.append(indent + str(self.stretch(*self._find(words))))
        return "\n".join(lines)

    def _find(self, words: str) -> tuple[int, int]:
        """Where `words` come next. Only markdown's own signs may be passed over."""
        start = self._masked.find(words, self._position)
        if start < 0 or _CONTENT.search(self._masked, self._position, start):
            raise _Unplaced
        self._position = start + len(words)
        return start, self._position


def _next(spans: Sequence[Span], position: int) -> Span | None:
    """The first of the ordered `spans` that ends after `position`."""
    index = bisect_right(spans, position, key=lambda span: span.end)
    return spans[index] if index < len(spans) else None
