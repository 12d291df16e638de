"""The run folder's format. Questions, decisions and options are stored as credax's own records.

A missing key means its default, and an unknown key is passed over. So no default may change, and
a new field needs one that describes the folders written without it. Anything else needs a new
`VERSION` and a step in `upgraded`.
"""

from functools import cache
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from credax.errors import CredaxError
from credax.lm import Identity, Sampling
from credax.plumbing.validation import first_fault
from credax.selection import Options

VERSION = 3

READING_RULES = 3
"""Raised whenever answers or claims come to be read otherwise."""

Record = TypeVar("Record")


class _Stored(BaseModel):
    model_config = ConfigDict(extra="ignore", allow_inf_nan=False)


class Debate(_Stored):
    """How candidates are generated. Each of an agent's `samples` is a debater of its own.

    Questions with recorded answers are left as they are, unless the panel is to `join` them.
    With `early_stop`, a round is asked for in waves. A debate that `warms_up` first hears everyone
    on a few questions.
    """

    rounds: int = 1
    samples: int = 1
    early_stop: bool = False
    warms_up: bool = False
    join: bool = False
    seed: int = 0
    sampling: Sampling = Sampling()


class Settings(_Stored):
    """What the model calls depend on. `resuming.py` says what a later command may change."""

    models: dict[str, Identity] = {}
    generators: list[str] = []
    scorers: list[str] = []
    verifiers: list[str] = []
    reward_models: list[str] = []
    debate: Debate | None = None
    prompts: dict[str, str] | None = None

    @property
    def changes_candidates(self) -> bool:
        """Whether models add to the input's candidates, which candidates.jsonl then holds."""
        return bool(self.debate or self.verifiers or self.reward_models)


class Setup(_Stored):
    """How an agent on a server was asked, with the revisions that each of its uses depends on."""

    identity: Identity
    chat: str
    scoring: str


class History(_Stored):
    """By agent each setup so far, the latest last, and the token limits of earlier commands."""

    servers: dict[str, list[Setup]] = {}
    max_tokens: list[int] = []


class Usage(_Stored):
    """The model calls behind a run's decisions, whichever command made them.

    `cut_off` counts the replies that reached the token limit, `stopped_early` the questions that
    were settled before their last reply, `calls_saved` the replies that they did without, and
    `fallbacks` the `extractions` that were unusable. `rated_tokens` were read for the `verdicts`
    and `rewards`.
    """

    replies: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0
    cut_off: int = 0
    stopped_early: int = 0
    calls_saved: int = 0
    scores: int = 0
    scored_tokens: int = 0
    extractions: int = 0
    fallbacks: int = 0
    verdicts: int = 0
    rewards: int = 0
    rated_tokens: int = 0


class Extractor(_Stored):
    agent: str
    model: Identity
    key: str


class Fit(_Stored):
    """A fit to the folder's labels, whose calibration decides in place of the run's own.

    Attributes:
        key: A digest of all that it depends on, the labels included.
        checked: The ids that were a random sample of the first `covered` questions.
        held_out: By id, each labelled question's decision under a fit that did not see its label.
    """

    key: str
    risk: float | None = None
    checked: list[str] = []
    covered: int = 0
    calibration: dict[str, Any]
    held_out: dict[str, dict[str, Any]] = {}


class Manifest(_Stored):
    """run.json, less its `format` and `version`.

    Attributes:
        keeps_calibration: A resume that names no calibration takes this one, not the bundled one.
        learnt: The run made the calibration's survey from its own questions.
        learnt_from: A digest of all that the survey depends on, once no reply is missing from it.
        fingerprint: A digest of all that the decisions depend on.
        basis: A digest of all that a fit depends on, but for the labels.
        earlier: The decisions that the last command found, of which it `changed` some.
        capital_golds: A gold of one letter was stored as a capital, whatever its case.
    """

    credax: str = ""
    reading_rules: int = READING_RULES
    questions: int = Field(ge=0)
    usage: Usage = Usage()
    new_calls: int = 0
    panel: str | None = None
    settings: Settings = Settings()
    history: History = History()
    can_score: dict[str, bool] = {}
    fingerprint: str = ""
    extractor: Extractor | None = None
    judge: dict[str, Any] | None = None
    options: Options = Options()
    keeps_calibration: bool = False
    learnt: bool = False
    learnt_from: str | None = None
    basis: str = ""
    earlier: int = 0
    changed: int = 0
    capital_golds: bool = False
    calibration: dict[str, Any]
    fit: Fit | None = None


class Label(_Stored):
    """A line of kept_labels.jsonl. Without a `gold`, a person looked and could not tell."""

    id: str
    gold: str | None = None
    aliases: tuple[str, ...] = ()


class Outcome(_Stored):
    """What became of a question, in the journal. With `retry`, a resumed run may do better."""

    decision: dict[str, Any]
    candidates: list[dict[str, Any]] | None = None
    usage: dict[str, int] = Field(default_factory=dict)
    retry: bool = False


def upgraded(manifest: Manifest, version: int) -> Manifest:
    """The manifest of a folder of `version`, as today's format would have recorded that run."""
    if version < 3:
        manifest.reading_rules = min(manifest.reading_rules, version)
    if version < 2:
        manifest.capital_golds = True
        # The calibrations that were bundled then no longer are: the folder has the only copy.
        manifest.keeps_calibration = True
    return manifest


def checked(kind: type[Record], data: Any, place: object) -> Record:
    """`data` as a record of this `kind`. `place` names the file and line in the error."""
    try:
        return _adapter(kind).validate_python(data)  # type: ignore[arg-type]
    except ValidationError as error:
        raise CredaxError(f"{place} is damaged: {first_fault(error)}") from None


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    # pydantic takes settings for a dataclass only where that is part of another type.
    return TypeAdapter(kind | None, config=_Stored.model_config)
