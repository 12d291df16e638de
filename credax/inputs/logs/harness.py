"""The lines that lm-evaluation-harness writes under `--log_samples`."""

import re
from collections.abc import Mapping
from pathlib import Path
from string import ascii_uppercase
from typing import Any

from credax.errors import CredaxError
from credax.inputs.fields.columns import at_paths, cells_of, dotted_names, find_layout
from credax.inputs.fields.gold import NumberedGold
from credax.inputs.fields.values import as_choices, is_list, unpacked
from credax.inputs.rows import Row, laid_out_as
from credax.plumbing.text import unzipped

_FILE_NAME = re.compile(r"samples_(.+)_\d{4}-\d\d-\d\dT[\d.-]+")
_LABEL = re.compile(r"\(?[A-Z0-9]\)?")
_PASSAGES = ("passage", "context")


def task_of(path: Path | None) -> str | None:
    """The task in the name of a file that the harness has named, inside its model's folder."""
    match = _FILE_NAME.fullmatch(unzipped(path).stem) if path else None
    return match[1] if match else None


def is_sample(data: Mapping[str, Any]) -> bool:
    """Whether a record is one of the harness's."""
    return "resps" in data and "doc_id" in data and isinstance(data.get("doc"), Mapping)


def sample_row(row: Row, columns: Mapping[str, str]) -> Row:
    """The row with its `fields`. A name in `columns` may start at the line or at its `doc`."""
    line, task = row.data, task_of(row.origin.path)
    data = {**line["doc"], **line}
    data |= at_paths(data, dotted_names(columns))
    with laid_out_as("lm-evaluation-harness's samples", row.place):
        # The gold is the target, so the doc's rival keys for it need not be told apart.
        own = [key for key in data if key in line["doc"] or key not in line]
        named = {field: columns[field] for field in ("question", "choices") if field in columns}
        asked = {key: data[key] for key in own} | {"target": None}
        doc = cells_of(asked, find_layout(asked, named | {"gold": "target"}))
        requests = [each if is_list(each) else [each] for each in line["resps"]]
        # Each request is a context and then an option to score, or the settings for a reply.
        arguments = line.get("arguments") or []
        if isinstance(arguments, dict):  # early releases wrote lists
            arguments = [list(each.values()) for each in arguments.values()]
        fields = {
            "id": f"{task}-{line['doc_id']}" if task else line["doc_id"],
            "question": _question(doc, line) or arguments[0][0],
            "choices": doc.get("choices"),
            "group": doc.get("group", task),
            "identity": (row.origin, str(line["doc_id"])),  # it is logged for each filter
        }
        if any(is_list(reply) for request in requests for reply in request):
            fields |= _ranking(line, requests, arguments, doc.get("choices"))
        else:
            fields |= _target(line, doc.get("choices"))
            fields["text"] = [reply for request in requests for reply in request]
    if "gold" in columns:
        fields.pop("numbered", None)
    return row._replace(data=data, fields=fields)


def likeliest_reply(likelihoods: list[float]) -> str:
    """What stands as the reply of a model that only scored each option."""
    return f"The answer is ({ascii_uppercase[likelihoods.index(max(likelihoods))]})."


def _question(doc: Mapping[str, Any], line: Mapping[str, Any]) -> Any:
    """The doc's own question, which is free of a model's chat template and of examples."""
    question, passages = doc.get("question"), map(line["doc"].get, _PASSAGES)
    if not isinstance(question, str):
        return question
    unseen = [text for text in passages if isinstance(text, str) and text not in question]
    return "\n\n".join([*unseen, question])


def _target(line: Mapping[str, Any], choices: Any) -> dict[str, Any]:
    """The gold of a task with written replies. The harness logs any target as text."""
    target = line.get("target")
    if choices and str(target).isdecimal():
        return {"numbered": NumberedGold("target", str(target), is_position=True)}
    # A task that checks replies by a program, as IFEval does, has 0 for a target.
    is_placeholder = target == "0" and "metrics" in line and "exact_match" not in line
    return {"gold": None if is_placeholder else target}


def _ranking(
    line: Mapping[str, Any], requests: list[Any], arguments: list[list[Any]], choices: Any
) -> dict[str, Any]:
    """The options, gold and reply of a task that scored each option, as the harness grades it."""
    if "acc_mutual_info" in line:  # the options were scored again without the question
        requests, arguments = requests[: len(requests) // 2], arguments[: len(requests) // 2]
    likelihoods = [float(request[0][0]) for request in requests]
    scored = [text.removeprefix(" ") for _, text in arguments if isinstance(text, str)]
    listed = list(as_choices(choices).values())
    # Some tasks score the options' letters, and Winogrande one ending after each option.
    stand_in = len(set(scored)) == 1 or all(map(_LABEL.fullmatch, scored))
    options = (
        listed
        if stand_in and sorted(scored) != sorted(listed) and len(listed) == len(likelihoods)
        else scored
    )
    if len(likelihoods) < 2 or len(options) != len(likelihoods) or len(set(options)) == 1:
        raise CredaxError(
            "the task neither writes replies nor ranks options after one question, so its "
            "samples hold no answers"
        )
    if "acc_norm" in line and scored:
        likelihoods = [
            each / max(len(text), 1) for each, text in zip(likelihoods, scored, strict=True)
        ]

    def letter(target: str) -> str:
        """A target is an option's number, unless it is a text of the doc that names an option."""
        cells = list(line["doc"].values())
        is_number = target.isdecimal() and (int(target) in cells or target not in cells)
        if target in scored and not is_number and len(set(scored)) > 1:
            return ascii_uppercase[scored.index(target)]
        return ascii_uppercase[int(target)] if target.isdecimal() else target

    targets = unpacked(line.get("target"))
    golds = [letter(str(each)) for each in (targets if is_list(targets) else [targets])]
    reply = likeliest_reply(likelihoods)
    return {"choices": options, "gold": golds[0], "aliases": golds, "text": [reply], "ranked": True}
