"""Names as their words, and when one name stands in another."""

from collections.abc import Collection

from credax.answers.words import comparable_words, vocabulary

Words = tuple[str, ...]

# Beside a name, these make it the name of something else: West Virginia, Henry VIII.
_QUALIFIERS = vocabulary(
    "new north south east west northern southern eastern western upper lower equatorial papua "
    "ii iii iv vi vii viii jr junior vice anti"
)
_JOINING = vocabulary("and or not no non of")
_AFTER_HEAD = vocabulary("of in at on from for and")
_TITLES = vocabulary("sir dame dr mr st saint king queen president")
_LONGEST_PASSAGE = 2000


def name_words(text: str) -> Words:
    """The words of a name or a sentence, without plural endings."""
    return tuple(
        word.removesuffix("s") or word for word in comparable_words(text[-_LONGEST_PASSAGE:])
    )


def key_words(words: Words, asked: Collection[str]) -> Words:
    """A name without its title, its middle initials, and the `asked` words at either end."""
    if len(words) > 2 and words[0] in _TITLES:
        words = words[1:]
    news = [n for n, word in enumerate(words) if word not in asked or word in _QUALIFIERS]
    kept = words[news[0] : news[-1] + 1] if news else ()
    middle = (word for word in kept[1:-1] if len(word) > 1 or word.isdigit())
    return (kept[0], *middle, kept[-1]) if len(kept) > 2 else kept


def is_abridged(short: Words, full: Words) -> bool:
    """Whether a name is the end of a fuller one, as a surname is."""
    left_out = full[: len(full) - len(short)]
    if not short or not left_out or full[len(left_out) :] != short or not short[0].isalpha():
        return False
    return all(word.isalpha() and word not in _QUALIFIERS | _JOINING for word in left_out)


def is_head(part: Words, words: Words, asked: Collection[str]) -> bool:
    """Whether a name is what a longer phrase is about.

    "Marcos" is so in "Ferdinand Marcos of Manila", and "carbon" is not in "carbon monoxide".
    """
    start = position(part, words)
    if start is None:
        return False
    following = words[start + len(part) :][:1]
    return not following or following[0] in asked or following[0] in _AFTER_HEAD


def asks_who(asked: Collection[str]) -> bool:
    """Whether a question with these words asks for a person."""
    return any(word in asked for word in ("who", "whom", "whose"))


def position(part: Words, words: Words) -> int | None:
    """Where words stand among others, in one piece and not as part of another name."""
    joined = "".join(part)
    for start in range(len(words)):
        if not joined.startswith(words[start]):
            continue
        for end in range(start + 1, min(start + len(part) + 2, len(words) + 1)):
            beside = {*words[max(0, start - 1) : start], *words[end : end + 1]}
            if "".join(words[start:end]) == joined and not beside & _QUALIFIERS:
                return start
    return None
