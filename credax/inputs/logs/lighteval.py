"""The details that lighteval writes under `--save-details`, in the layouts of 0.9 and 0.13."""

import re
from collections.abc import Mapping
from pathlib import Path
from string import ascii_uppercase
from typing import Any

from credax.answers import extract_answer
from credax.inputs.fields.values import is_list, unpacked
from credax.inputs.logs.harness import likeliest_reply
from credax.inputs.rows import Row, laid_out_as

_OLDER_KEYS = {"example", "full_prompt", "predictions", "gold", "gold_index", "choices"}
_FILE_NAME = re.compile(r"details_(?P<task>.+)_(?P<time>\d{4}-\d\d-\d\dT[\d.-]+)\.parquet")
_FRAME = re.compile(r"\A\s*Question:|\nAnswer:\s*\Z")
_CLOSING_INSTRUCTION = re.compile(r"\n\n(?=.*\b(?:answer|step by step|choose|select))", re.I)
_OPTION_LABEL = r"\n[ \t]*\(?{}[.):] "


def is_detail(data: Mapping[str, Any]) -> bool:
    """Whether a record is one of lighteval's."""
    is_newer = "model_response" in data and isinstance(data.get("doc"), Mapping)
    return is_newer or data.keys() >= _OLDER_KEYS


def task_of(path: Path | None) -> str | None:
    """The task in the name of a file that lighteval has named."""
    name = _FILE_NAME.fullmatch(path.name) if path else None
    return _task(name["task"]) if name else None


def detail_row(row: Row) -> Row | None:
    """The row with its `fields`. None if it ranks options, and another row has the reply's text."""
    with laid_out_as("lighteval's details", row.place):
        doc, texts, likelihoods = _parts(row.data)
        if likelihoods and "GENERATIVE" in (doc.get("sampling_methods") or ()):
            return None
        task = _task(doc.get("task_name") or "") or task_of(row.origin.path)
        fields = _question(doc, ranks=bool(likelihoods))
        if doc.get("id"):
            fields["id"] = f"{task}-{doc['id']}"
        if likelihoods:
            texts = [likeliest_reply(likelihoods[: len(fields["choices"])])]
        if model := _model(row.origin.path):
            fields["agent"] = model
    return row._replace(fields=fields | {"group": task, "text": texts, "ranked": bool(likelihoods)})


def _parts(data: Mapping[str, Any]) -> tuple[Mapping[str, Any], list[str], list[float]]:
    """The question's record, the replies, and each option's log-likelihood if there are none."""
    if "model_response" in data:
        texts = list(data["model_response"].get("text") or ())
        return data["doc"], texts, [] if texts else list(data["model_response"]["logprobs"])
    doc = {key: unpacked(data[key]) for key in ("choices", "gold_index")}
    doc |= {"query": data["example"], "instruction": data.get("instruction")}
    predictions = unpacked(data["predictions"])
    if all(isinstance(prediction, str) for prediction in predictions):
        golds = unpacked(data["gold"])
        return doc | {"choices": golds, "gold_index": list(range(len(golds)))}, predictions, []
    return doc, [], [float(each[0] if is_list(each) else each) for each in predictions]


def _task(name: str) -> str:
    """From "gsm8k|0" or "lighteval|gsm8k|0", which end in the number of examples shown."""
    return re.sub(r"(\|\d+)+$", "", name).rpartition("|")[2]


def _model(path: Path | None) -> str | None:
    """The model in details/MODEL/TIME/FILE. Its name may span folders."""
    name = _FILE_NAME.fullmatch(path.name) if path else None
    if path is None or name is None:
        return None
    *folders, last = path.absolute().parent.parts
    if last != name["time"]:  # the file was moved
        return last
    if "details" not in folders:
        return folders[-1]
    start = len(folders) - folders[::-1].index("details")
    return "/".join(folders[start:])


def _question(doc: Mapping[str, Any], ranks: bool) -> dict[str, Any]:
    """`choices` holds the options, or just their letters, or else the right answers."""
    query = doc["query"].removeprefix(doc.get("instruction") or "") or doc["query"]
    text = _FRAME.sub("", query)
    choices = list(doc["choices"] or ())
    indices = doc["gold_index"] if is_list(doc["gold_index"]) else [doc["gold_index"]]
    right = [index for index in indices if index is not None and 0 <= index < len(choices)]
    are_letters = all(re.fullmatch(r"\s*[A-Z]", str(choice)) for choice in choices)
    stem, listed = _split_options(text)
    if are_letters and listed:
        return {"question": stem, "choices": listed, "gold": [choices[n] for n in right]}
    # A model that wrote its reply saw no options but those in its prompt.
    are_shown = all(str(choice).strip() in text for choice in choices)
    if ranks or (are_shown and len(choices) > max(len(right), 1)):
        return {"question": text, "choices": choices, "gold": [ascii_uppercase[n] for n in right]}
    return {"question": text, "gold": _final_answers([choices[n] for n in right])}


def _final_answers(solutions: list[Any]) -> str | list[str]:
    """The gold, or several. Each solution is an answer, a list of aliases, or a worked solution."""
    golds = [gold for each in solutions for gold in (each if is_list(each) else [each])]
    finals = [(extract_answer(gold) or gold) if r"\boxed" in gold else gold for gold in golds]
    return finals[0] if len(finals) == 1 else finals


def _split_options(text: str) -> tuple[str, list[str]]:
    """A prompt's text before its last list of lines "A) ...", "B) ...", and their texts."""
    starts = list(re.finditer(_OPTION_LABEL.format("A"), text))
    if not starts:
        return text, []
    options, rest = [], text[starts[-1].end() :]
    for letter in ascii_uppercase[1:]:
        following = re.search(_OPTION_LABEL.format(letter), rest)
        if following is None:
            break
        options.append(rest[: following.start()])
        rest = rest[following.end() :]
    last = _CLOSING_INSTRUCTION.split(rest)[0]
    return (text[: starts[-1].start()], [*options, last]) if options else (text, [])
