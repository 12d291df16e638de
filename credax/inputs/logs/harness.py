"""The lines that lm-evaluation-harness writes under `--log_samples`."""

import re
from collections.abc import Mapping
from pathlib import Path
from string import ascii_uppercase
from typing import Any

from credax.errors import CredaxError
from credax.inputs.fields.values import as_choices, as_name
from credax.inputs.rows import Row, excerpt
from credax.plumbing.text import unzipped

_FILE_NAME = re.compile(r"samples_(.+)_\d{4}-\d\d-\d\dT[\d.-]+")


def task_of(path: Path | None) -> str | None:
    """The task in the name of a file that the harness has named, inside its model's folder."""
    match = _FILE_NAME.fullmatch(unzipped(path).stem) if path else None
    return match[1] if match else None


def is_sample(data: Mapping[str, Any]) -> bool:
    return "resps" in data and "doc_id" in data and isinstance(data.get("doc"), Mapping)


def is_ranking(data: Mapping[str, Any]) -> bool:
    """Whether the task scored each option, as (log-likelihood, is greedy), and wrote no text."""
    return any(isinstance(reply, list) for request in _requests(data) for reply in request)


def read_sample(
    row: Row, fields: dict[str, Any], named_gold: bool
) -> tuple[dict[str, Any], list[Any]]:
    """Complete the `fields` found in a sample's `doc`, and give its unfiltered replies."""
    task = task_of(row.origin.path)
    number = as_name(row.data["doc_id"], "doc_id")
    fields = fields | {"id": f"{task}-{number}" if task else number}
    fields.setdefault("group", task)
    if "gold" not in fields or not (named_gold or "choices" in fields):
        fields["gold"] = row.data.get("target")
        fields.pop("numbered", None)
    if not is_ranking(row.data):
        return fields, [reply for request in _requests(row.data) for reply in request]

    try:
        likelihoods = [float(request[0][0]) for request in _requests(row.data)]
    except (LookupError, TypeError, ValueError):
        raise CredaxError(f"cannot read the replies in {excerpt(row.data['resps'])}") from None
    options = as_choices(fields.get("choices"))
    if len(options) != len(likelihoods):
        raise CredaxError(
            f"the sample has {len(likelihoods)} log-likelihoods for {len(options)} choices and no "
            "text; name the options with --column choices=NAME, or log a generative task"
        )
    # For these tasks the harness writes the right option's number as the target.
    is_label = str(fields["gold"]).upper() in options
    if not named_gold and not is_label and str(row.data.get("target")).isdigit():
        fields["gold_index"] = row.data["target"]
    return fields, [likeliest_reply(likelihoods)]


def likeliest_reply(likelihoods: list[float]) -> str:
    """What stands as the reply of a model that only scored each option."""
    return f"The answer is ({ascii_uppercase[likelihoods.index(max(likelihoods))]})."


def _requests(data: Mapping[str, Any]) -> list[list[Any]]:
    requests = data["resps"]
    if not isinstance(requests, list):
        raise CredaxError(f"'resps' must be a list, not {excerpt(requests)}")
    return [request if isinstance(request, list) else [request] for request in requests]
