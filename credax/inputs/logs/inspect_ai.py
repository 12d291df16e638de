"""inspect_ai's logs: a zip of JSON files (.eval), or one JSON object (.json)."""

import io
import re
import sys
import zlib
from collections.abc import Iterator, Mapping
from typing import Any, TextIO

from credax.errors import CredaxError
from credax.inputs.formats.json_records import json_members
from credax.inputs.logs import chats
from credax.inputs.rows import Origin, Row, laid_out_as

if sys.version_info >= (3, 14):
    import zipfile

    from compression.zstd import ZstdError
else:
    from backports.zstd import ZstdError, zipfile

_START = re.compile(r'\s*\{\s*"version":\s*\d+,\s*(?:"status":\s*"\w+",\s*)?"eval":\s*\{')
_HEADERS = ("header.json", "_journal/start.json")  # an unfinished log has only the second
_SAMPLE = re.compile(r"samples/(?P<id>.*)_epoch_(?P<epoch>\d+)\.json", re.DOTALL)
# The transcript is most of a log, and nothing in it is needed.
_SKIPPED = ("events", "events_data", "timelines", "reductions")
_ATTACHMENT = "attachment://"
_ID_WIDTH = 20  # ids are padded with zeros, so that 9 comes before 10


def is_json_log(start: str) -> bool:
    """Whether a file that begins with `start` is such a log."""
    return bool(_START.match(start))


def json_log_rows(stream: TextIO, origin: Origin) -> Iterator[Row]:
    """A row for each sample in each epoch."""
    run = {}
    for key, value in json_members(stream, origin.name, "samples", _SKIPPED):
        if key == "eval":
            run = value
        elif key == "samples" and value is not None:
            yield _row(value, run, origin)


def eval_log_rows(origin: Origin) -> Iterator[Row]:
    """As `json_log_rows`, and in its order: by epoch, and then by id."""
    try:
        with zipfile.ZipFile(origin.path or origin.name) as archive:
            names = set(archive.namelist())
            header = next((name for name in _HEADERS if name in names), _HEADERS[0])
            run = _member(archive, header, origin)["eval"]
            samples = filter(None, map(_SAMPLE.fullmatch, names))
            for sample in sorted(samples, key=_epoch_and_id):
                yield _row(_member(archive, sample[0], origin), run, origin)
    except (
        *(zipfile.BadZipFile, zlib.error, ZstdError, EOFError),
        *(KeyError, OSError, UnicodeError, RuntimeError),
    ) as error:
        raise CredaxError(f"{origin.name}: not a readable inspect_ai log ({error})") from None


def _epoch_and_id(name: re.Match[str]) -> tuple[int, str]:
    return int(name["epoch"]), name["id"].zfill(_ID_WIDTH)


def _member(archive: Any, name: str, origin: Origin) -> dict[str, Any]:
    with io.TextIOWrapper(archive.open(name), encoding="utf-8") as stream:
        return dict(json_members(stream, f"{origin.name}, {name}", None, _SKIPPED))


def _row(sample: Mapping[str, Any], run: Mapping[str, Any], origin: Origin) -> Row:
    def attached(text: str) -> str:
        is_reference = text.startswith(_ATTACHMENT)
        return sample["attachments"][text.removeprefix(_ATTACHMENT)] if is_reference else text

    with laid_out_as("an inspect_ai log", origin.name):
        task = run["task"].rpartition("/")[2]
        question, images = chats.asked(sample["input"])
        fields = {
            "id": f"{task}-{sample['id']}",
            "question": attached(question),
            "images": chats.urls_among(list(map(attached, images))),
            "choices": sample.get("choices"),
            "gold": sample.get("target"),
            "group": task,
            "agent": run["model"],
            "sample": sample["epoch"],
            "text": list(map(attached, _replies(sample.get("output") or {}))),
        }
    return Row(sample, origin, f"sample {sample['id']}, epoch {sample['epoch']}", fields=fields)


def _replies(output: Mapping[str, Any]) -> list[str]:
    texts = [chats.content_text(each["message"]["content"]) for each in output.get("choices", ())]
    # Solvers rewrite the completion, as when they undo a shuffle of the options.
    return [output["completion"], *texts[1:]] if output.get("completion") else texts
