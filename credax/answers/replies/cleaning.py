"""What a reply says, without its special tokens, JSON wrapping, thinking or run-on."""

import re
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from credax.answers.numbers.numerals import numbers_in
from credax.answers.replies.markers import find_marker, marked_spans
from credax.answers.replies.objects import unwrapped
from credax.errors import CredaxError
from credax.plumbing.limits import MAX_CHARACTERS, refuse_past


class Cleaned(NamedTuple):
    """A reply as prose (`text`), and as the model wrote it (`raw`).

    `field` is its JSON answer to the last space, if it has one. It is `cut_off` if the model is
    known to have run out of tokens.
    """

    text: str
    raw: str
    field: str | None = None
    cut_off: bool = False


# Zero-width characters, and a terminal's colour codes.
_INVISIBLE = re.compile(r"[\x00\ufeff\u200b]|\x1b\[[0-9;]{0,20}m")
_HARD_SPACE = re.compile(r"(?<![0-9])[\xa0\u202f]|[\xa0\u202f](?![0-9]{3})")
_NEEDS_NO_CLEANING = re.compile(r"[\w.,$%+-]{1,20}(?: [\w.,$%+-]{1,20}){0,2}", re.ASCII)

_THINKING_OPENS = re.compile(
    r"""
      <(?:\w{1,12}:)?(?:think|thinking|thought|scratchpad)>       # <think>, <seed:think>
    | ◁think▷ | \[THINK\] | <\|(?:begin_of_thought|START_THINKING|think)\|>
    | <\|channel\|>(?:analysis|commentary)[^<]{0,60}<\|message\|>  # gpt-oss
    | \Aanalysis(?=[A-Z])                                         # the same, decoded without tokens
    | <\|channel>thought
    | \AThinking\.\.\.\n(?=(?s:.*)\.\.\.done\ thinking)          # Ollama's command line
    """,
    re.VERBOSE,
)
_THINKING_CLOSES = re.compile(
    r"""
      </(?:\w{1,12}:)?(?:think|thinking|thought|scratchpad)>
    | ◁/think▷ | \[/THINK\] | <\|(?:end_of_thought|END_THINKING|/think)\|>
    | (?:<\|end\|>\s{0,4})?(?:<\|start\|>assistant)?<\|channel\|>final[^<]{0,4}<\|message\|>
    | \.\.\.done\ thinking\. | assistantfinal | <channel\|> | \[BEGIN\ FINAL\ RESPONSE\]
    """,
    re.VERBOSE,
)
_NEXT_CHANNEL = re.compile(r"<\|end\|>\s{0,4}<\|start\|>assistant(?=<think>)")
_HEADER = r"(?:<\|im_start\|>|<\|start_header_id\|>|<start_of_turn>|<\|start\|>)"
_OTHERS_TURN = rf"{_HEADER}(?:user|system)|<[|｜](?i:user|system)[|｜]>|\[INST\]"
_OWN_TURN = re.compile(
    rf"{_HEADER}(?:assistant|model)(?:<\|end_header_id\|>)?|<[|｜](?i:assistant)[|｜]>|\[/INST\]"
)
_TURN_ENDS = re.compile(
    rf"""
      <[|｜](?:im_end|eot_id|eom_id|endoftext|end_of_text|end|return|end▁of▁sentence
              |END_OF_TURN_TOKEN)[|｜]>
    | <end_of_turn> | <eos> | </s> | {_OTHERS_TURN}
    """,
    re.VERBOSE,
)
_PADDING = re.compile(
    r"</?s>|<(?:pad|eos|bos|unk|end_of_turn)>|\[PAD\]|<[|｜][\w▁]{1,30}[|｜]>"
    r"|\[END FINAL RESPONSE\]"
)
# Before its own turn, a reply may have padding and an echo of the prompt.
_ECHO = rf"(?:{_OTHERS_TURN})(?s:.*?(?:{_OWN_TURN.pattern}))?"
_PREAMBLE = re.compile(rf"\A(?:{_ECHO}|{_OWN_TURN.pattern}|{_PADDING.pattern}|\s++){{0,40}}")
_STRUCK_OUT = re.compile(r"(?<=[^\s>]) ?<s>[^<\n]{1,80}</s>(?= ?[^\s<])")
_MAY_HOLD_TOKEN = re.compile(r"[<◁\[][^\d\s<$(=]")

_THINKING = re.compile(r"<(/?)think>|<(/)(?:reasoning|reflection)>(?=\s*+\S)")
_SHORT_SOLUTION = re.compile(r"<solution>\s*+([^\n<]{1,300})\s*+</solution>")
_WRAPPING = re.compile(r"</?(?:output|solution|response|reasoning|reflection)>")
_NEXT = re.compile(
    r"""
      (?: ^[#*\ ]{0,6} | (?<=[.!?$}])\ ? ) (?P<speaker>Human|User|USER) [*\ ]{0,3} :
    | ^[#*\ ]{0,6} (?:Q|Question|Problem|Passage|Context|Article|Instruction) [*\ ]{0,3} :
    | (?<=[.$}]\ ) (?:Q|Question): | ^\[Question\]
    | (?P<role> ^user\n | (?<=[.!?$}])(?:user|assistant)\n )     # special tokens were skipped
    """,
    re.MULTILINE | re.VERBOSE,
)
# Looking for these is many times quicker than the full pattern.
_CUES = (
    *("Human", "User", "USER", "user\n", "assistant\n"),
    *("Q", "Problem", "Passage", "Context", "Article", "Instruction"),
)
_LOOKS_AGAIN = re.compile(r"\b(?:wait|re-?read|re-?check|again)\b", re.I)
_FINAL = re.compile(r"\bfinal answer\b|\\boxed|####", re.IGNORECASE)
# A reply that asks more questions than this is a loop, and all of it is read.
_MAX_QUESTIONS = 50
_LOOKED_AT = 2000


def clean_text(text: str) -> str:
    """The reply as prose: its own turn without special tokens, and JSON unwrapped even if broken.

    The answer of a JSON object becomes a closing line, `Final answer: ...`.
    """
    return clean_reply(text).text


def clean_reply(text: str, cut_off: bool = False) -> Cleaned:
    """`clean_text`, along with the JSON answer."""
    if not isinstance(text, str):
        raise CredaxError(f"a reply must be text, not {type(text).__name__}")
    return _cleaned(text, cut_off)


@lru_cache(maxsize=64)  # a reply is cleaned for its answer, and right afterwards for its claims
def _cleaned(text: str, cut_off: bool) -> Cleaned:
    if _NEEDS_NO_CLEANING.fullmatch(text):
        return Cleaned(text, text, None, cut_off)
    refuse_past(MAX_CHARACTERS, len(text), "characters in one reply", "shorten it or leave it out")
    turn = without_template(_INVISIBLE.sub("", text).replace("\r\n", "\n")).strip()
    if "\xa0" in turn or "\u202f" in turn:
        turn = _HARD_SPACE.sub(" ", turn)
    prose, field = unwrapped(turn)
    return Cleaned(encodable(prose), text, field and encodable(field), cut_off)


def encodable(text: str) -> str:
    """Without the lone halves of characters that JSON's escapes can leave."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def without_template(text: str) -> str:
    """The model's own first turn without special tokens, and any thinking in `<think>` tags."""
    is_decoded = text.startswith(("analysis", "Thinking")) or "assistantfinal" in text
    if not (is_decoded or _MAY_HOLD_TOKEN.search(text)):
        return text
    text = _THINKING_CLOSES.sub("</think>", _THINKING_OPENS.sub("<think>", text))
    text = _STRUCK_OUT.sub("", _NEXT_CHANNEL.sub("", text))
    turn = _TURN_ENDS.split(_PREAMBLE.sub("", text), maxsplit=1)[0]
    return _PADDING.sub("", _OWN_TURN.sub("", turn))


def without_thinking(text: str) -> str:
    """What follows the last block of thinking, or precedes one that never ends."""
    tags = list(_THINKING.finditer(text))
    if not tags:
        return text
    return text[tags[-1].end() :] if "/" in tags[-1][0] else text[: tags[-1].start()]


def spoken_part(text: str) -> str:
    """The reply without its thinking block, and without any new question that it goes on to."""
    text = _WRAPPING.sub("\n", _SHORT_SOLUTION.sub(r"\nAnswer: \1\n", without_thinking(text)))
    if not any(cue in text for cue in _CUES):
        return text.strip()
    asked, start = False, 0
    for following in islice(_NEXT.finditer(text), _MAX_QUESTIONS):
        said = text[start : following.start()].strip()
        if said and _is_over(said[-_LOOKED_AT:], following, asked):
            return text[: following.start()].strip()
        asked, start = True, following.start()
    return text.strip()


def _is_over(said: str, following: re.Match[str], asked: bool) -> bool:
    """Whether the question that is `following` is a new one, and no part of the first.

    `said` is the text since the reply last `asked` a question of its own, or since its start.
    """
    if following["speaker"] or following["role"]:
        return not asked or bool(find_marker(said))
    span = next(marked_spans(said), None)
    if span is None:
        is_bare = "\n" not in said and len(said.split()) < 6 and not re.search(r"Let|:$", said)
        return is_bare and not asked
    if _LOOKS_AGAIN.search(span.rest):
        return False
    # A reply that asks itself smaller questions uses each one's answer, and no new numbers.
    rest = following.string[following.end() :][:_LOOKED_AT]
    earlier = numbers_in(following.string[: following.start()][-_LOOKED_AT:])
    has_new_numbers = not set(numbers_in(rest.strip().partition("\n")[0])).issubset(earlier)
    result = numbers_in(span.text.rpartition("=")[2])[:1]
    builds_on_it = not has_new_numbers and not set(result).isdisjoint(numbers_in(rest))
    return not asked or not (_FINAL.search(rest) or builds_on_it)
