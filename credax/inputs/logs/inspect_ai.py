"""inspect_ai's logs: a zip of JSON files (.eval), or one JSON object (.json)."""

import json
import re
import sys
import zlib
from collections.abc import Iterator, Mapping
from string import ascii_uppercase
from typing import Any, TextIO

from credax.errors import CredaxError
from credax.inputs.logs import chats
from credax.inputs.rows import Origin, Row, laid_out_as
from credax.plumbing.limits import refuse_past

if sys.version_info >= (3, 14):
    import zipfile

    from compression.zstd import ZstdError
else:
    from backports.zstd import ZstdError, zipfile

# Of a .json log, or of one sample in a .eval log. These hold NaN, so `ijson` cannot stream them.
MAX_LOG_CHARACTERS = 200_000_000

_START = re.compile(r'\s*\{\s*"version":\s*\d+,\s*(?:"status":\s*"\w+",\s*)?"eval":\s*\{')
_HEADERS = ("header.json", "_journal/start.json")  # an unfinished log has only the second
_SAMPLE = re.compile(r"samples/(?P<id>.*)_epoch_(?P<epoch>\d+)\.json", re.DOTALL)
_ATTACHMENT = "attachment://"
_ID_WIDTH = 20  # ids are padded with zeros, so that 9 comes before 10


def is_json_log(start: str) -> bool:
    """Whether a file that begins with `start` is such a log."""
    return bool(_START.match(start))


def json_log_rows(stream: TextIO, origin: Origin) -> Iterator[Row]:
    """A row for each sample in each epoch."""
    text = stream.read(MAX_LOG_CHARACTERS + 1)
    remedy = "convert it with `inspect log convert --to eval`"
    refuse_past(MAX_LOG_CHARACTERS, len(text), f"characters or more in {origin.name}", remedy)
    log = _loaded(text, origin.name)
    for sample in log.get("samples") or ():
        yield _row(sample, log, origin)


def eval_log_rows(origin: Origin) -> Iterator[Row]:
    """As `json_log_rows`, and in its order: by epoch, and then by id."""

    def member(name: str) -> Any:
        place, size = f"{origin.name}, {name}", archive.getinfo(name).file_size
        refuse_past(MAX_LOG_CHARACTERS, size, f"bytes in {place}", "take that sample out")
        return _loaded(archive.read(name), place)

    try:
        with zipfile.ZipFile(origin.path or origin.name) as archive:
            names = set(archive.namelist())
            header = member(next((name for name in _HEADERS if name in names), _HEADERS[0]))
            samples = filter(None, map(_SAMPLE.fullmatch, names))
            for sample in sorted(samples, key=_epoch_and_id):
                yield _row(member(sample[0]), header, origin)
    except (
        *(zipfile.BadZipFile, zlib.error, ZstdError, EOFError),
        *(KeyError, OSError, UnicodeError, RuntimeError),
    ) as error:
        raise CredaxError(f"{origin.name}: not a readable inspect_ai log ({error})") from None


def _epoch_and_id(name: re.Match[str]) -> tuple[int, str]:
    return int(name["epoch"]), name["id"].zfill(_ID_WIDTH)


def _loaded(text: str | bytes, place: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise CredaxError(f"{place}: not valid JSON ({error})") from None


def _row(sample: Mapping[str, Any], header: Mapping[str, Any], origin: Origin) -> Row:
    def attached(text: str) -> str:
        is_reference = text.startswith(_ATTACHMENT)
        return sample["attachments"][text.removeprefix(_ATTACHMENT)] if is_reference else text

    with laid_out_as("an inspect_ai log", origin.name):
        task = header["eval"]["task"].rpartition("/")[2]
        # What a sample said before it crashed is a draft.
        counts = not (sample.get("error") or sample.get("invalidation"))
        fields = chats.asked(chats.as_chat(sample["input"]), attached) | {
            "id": f"{task}-{sample['id']}",
            "choices": sample.get("choices"),
            "gold": sample.get("target"),
            "group": task,
            "agent": header["eval"]["model"],
            "sample": sample["epoch"],
            "text": _replies(sample.get("output") or {}, attached) if counts else [],
            "identity": counts and sample.get("uuid"),  # a retry's log repeats finished samples
        }
        if fields["choices"]:
            fields["shown"] = _as_shown(sample, attached)
            fields |= _several_right(sample, header)
        position = f"sample {sample['id']}, epoch {sample['epoch']}"
    return Row(sample, origin, position, fields=fields)


def _replies(output: Mapping[str, Any], attached: chats.Resolve) -> list[str]:
    choices = output.get("choices", ())
    texts = [chats.content_text(each["message"]["content"], attached) for each in choices]
    if output.get("completion"):  # solvers rewrite it, as when they undo a shuffle of the options
        texts[:1] = [attached(output["completion"])]
    stop_reasons = [each.get("stop_reason") for each in choices] or [None]
    return list(map(chats.as_reply, texts, stop_reasons))


def _as_shown(sample: Mapping[str, Any], attached: chats.Resolve) -> list[int] | None:
    """The options' positions in the order of the logged prompt, to which the reply refers.

    A solver that shuffles them undoes that only for the replies that it can parse.
    """
    turns = [each for each in sample.get("messages") or () if each["role"] == "user"]
    prompt = "\n".join(chats.content_text(turn["content"], attached) for turn in turns) + "\n"
    waiting, shown = dict(enumerate(sample["choices"])), []
    for letter in ascii_uppercase[: len(waiting)]:
        fits = [at for at, option in waiting.items() if f"\n{letter}) {option}\n" in prompt]
        if len({waiting[at] for at in fits}) != 1:
            return None
        shown.append(fits[0])
        del waiting[fits[0]]
    return shown


def _several_right(sample: Mapping[str, Any], header: Mapping[str, Any]) -> dict[str, Any]:
    """The scorer `choice` wants all the letters of a target, in a list or as "AB" or "A,B"."""
    steps = (header.get("plan") or {}).get("steps", ())
    asks_for_several = any(step.get("params", {}).get("multiple_correct") for step in steps)
    scorers = [scorer["name"].rpartition("/")[2] for scorer in header["eval"].get("scorers") or ()]
    letters = re.findall(r"[^\s,]", "".join(sample.get("target") or ""))
    if "choice" in scorers and (asks_for_several or len(letters) > 1):
        return {"kind": "set", "gold": letters}
    return {"kind": "set"} if asks_for_several else {}
