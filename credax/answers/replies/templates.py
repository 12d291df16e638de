"""The special tokens of chat templates: where a turn ends, and what is thought and not said."""

import re
from itertools import islice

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
_STRUCK_OUT = re.compile(r"(?<=[^\s>]) ?<s>[^<\n]{1,80}</s>(?= ?[^\s<])")
_MAY_HOLD_TOKEN = re.compile(r"<[^\d\s<$(=]|◁|\[[/A-Z]")
_WITHOUT_TOKENS = re.compile("analysis|Thinking")
_MAX_EMPTY_TURNS = 20


def without_template(text: str) -> str:
    """The model's own first turn without special tokens, and any thinking in `<think>` tags."""
    if not (
        _MAY_HOLD_TOKEN.search(text) or _WITHOUT_TOKENS.match(text) or "assistantfinal" in text
    ):
        return text
    text = _THINKING_CLOSES.sub("</think>", _THINKING_OPENS.sub("<think>", text))
    text = _STRUCK_OUT.sub("", _NEXT_CHANNEL.sub("", text))
    start = 0
    for end in islice(_TURN_ENDS.finditer(text), _MAX_EMPTY_TURNS):
        if end.start() < start:
            continue
        if _bare(text[start : end.start()]).strip():
            return _bare(text[start : end.start()])
        # The text opens with padding, or with an echo of the prompt.
        own = _OWN_TURN.search(text, end.end()) if re.match(_OTHERS_TURN, end[0]) else None
        start = own.end() if own else end.end()
    return _bare(text[start:])


def _bare(text: str) -> str:
    return _PADDING.sub("", _OWN_TURN.sub("", text))
