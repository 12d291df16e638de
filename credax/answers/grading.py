"""Whether a free-text answer gives a gold that is written in other words."""

import re
from collections.abc import Iterator, Sequence

from credax.answers.phrases.literals import is_code
from credax.answers.phrases.names import asks_who, is_abridged, is_head, key_words, name_words
from credax.answers.replies.cleaning import clean_text
from credax.answers.replies.code import is_about_code
from credax.answers.replies.free_text import names_as_answer
from credax.answers.words import content_words

_FORMULA = re.compile(
    r"""
      [\\=^<>+*|{\[√] | \w\(                                       # x^2, f(x)
    | [0-9] \ ?[-/]\ ? [0-9a-z]\b                                   # 1/2, 3 - x
    | \b(?: (?:arc)?(?:sin|cos|tan|cot)h? | log | ln | exp | sqrt | pi | infinity )\b
    """,
    re.VERBOSE,
)
_WORD = re.compile(r"[^\W\d_]{3}")
_VERDICTS = ("yes", "no", "true", "false", "none")
_ASIDE = re.compile(r" ?\((?P<accepted>(?:also )?accept |or )?(?P<words>[^()]*+)\)")
_SEVERAL = re.compile(r",|;|/| (?:and|or|&) ")
_DENIAL = frozenset(("not", "no", "non", "never", "neither", "nor", "without", "except"))
_ALTERNATIVE = frozenset(("or", "either", "versus", "vs"))
_LONGEST = 300  # characters


class TextGold:
    """The golds of a question that are words. It is false if there are none, as in maths or code.

    Args:
        golds: The gold and its aliases.
        question: Its words tell nothing, so "Cairngorms" gives "Cairngorms National Park" if it
            asks for a national park.
        kind: The question's kind.
    """

    def __init__(self, golds: Sequence[str], question: str, kind: str) -> None:
        is_text = kind == "text" or (kind == "auto" and not is_about_code(question))
        self._question = question
        self._asked = frozenset(name_words(question))
        forms = (form for gold in golds if is_text and _is_words(gold) for form in _forms(gold))
        # A gold that the question names, such as one of two to choose from, must be given alone.
        self._golds = {words for form in forms if key_words(words := name_words(form), self._asked)}

    def __bool__(self) -> bool:
        return bool(self._golds)

    def is_given_by(self, answer: str) -> bool:
        """Whether a short answer is a gold with more words or, for a person, fewer."""
        if not _is_words(answer):
            return False
        words = name_words(answer)
        own = key_words(words, self._asked)
        for gold in self._golds:
            if (_DENIAL | _ALTERNATIVE).intersection(words).difference(gold):
                continue
            wanted = key_words(gold, self._asked)
            if "".join(own) == "".join(wanted):
                return True
            if not _SEVERAL.search(answer) and is_head(gold, words, self._asked):
                return True
            if asks_who(self._asked) and "and" not in gold and is_abridged(own, wanted):
                return True
        return False

    def is_given_in(self, reply: str) -> bool:
        """Whether a reply answers with a sentence that names a gold, and offers no other."""
        return names_as_answer(clean_text(reply), self._golds, self._question)


def _is_words(text: str) -> bool:
    is_plain = len(text) <= _LONGEST and not _FORMULA.search(text) and not is_code(text)
    return is_plain and text not in _VERDICTS and bool(_WORD.search(text) and content_words(text))


def _forms(gold: str) -> Iterator[str]:
    """What a quiz's answer allows: "(John) Ehrlichman or (Bob) Haldeman", "X (accept Y)"."""
    yield gold
    yield from (aside["words"] for aside in _ASIDE.finditer(gold) if aside["accepted"])
    yield from filter(_is_words, _ASIDE.sub("", gold).split(" or "))
