"""The run folder's format, written out apart from the classes that credax works with.

A missing key means its default here, whatever default the live class has come to have, and an
unknown key is passed over. So a new field needs a default that describes the folders written
without it. Anything else needs a new `VERSION` and a step in `migrations.py`.
"""

from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, StrictFloat, StrictInt, ValidationError

from credax.errors import CredaxError
from credax.plumbing.validation import first_fault

VERSION = 3

READING_RULES = 3
"""Raised whenever answers or claims come to be read otherwise."""


class _Stored(BaseModel):
    model_config = ConfigDict(extra="ignore", allow_inf_nan=False)


class Identity(_Stored):
    model: str
    revision: str
    dtype: str


class Sampling(_Stored):
    temperature: float = 0.7
    top_p: float = 0.9
    top_k: int = 0
    max_tokens: int = 1024


class Debate(_Stored):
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


class Options(_Stored):
    method: str = "auto"
    prune: bool = False
    semantics: str = "noisy-or"
    beta: float | None = None
    per: str | None = None
    min_confidence: float | None = None
    max_width: float | None = None
    max_treewidth: int = 12
    max_iterations: int = 200
    prune_budget: int = 32
    prune_cost: float = 1e-3
    prune_divergence: float = 1e-4
    prune_rise: float = 0.01
    prune_entropy_weight: float = 0.1
    prune_width_weight: float = 0.1
    stop_margin: float | None = None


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


# There is one of the records below for each question, and pydantic would copy a default of [] or {}
# for every field of every one, which takes longer than all its checks.


class Candidate(_Stored):
    """Without the key `answer`, the answer is read from the text."""

    agent: str
    text: str
    round: StrictInt = 0
    answer: str | None = None
    scores: dict[str, StrictFloat] = Field(default_factory=dict)
    steps: tuple[str, ...] = ()
    step_scores: dict[str, list[StrictFloat | None]] = Field(default_factory=dict)
    cut_off: bool = False


class Question(_Stored):
    """A line of questions.jsonl or candidates.jsonl. Its `classes` may be a file's name."""

    id: str
    question: str
    choices: tuple[str, ...] = ()
    gold: str | None = None
    aliases: tuple[str, ...] = ()
    kind: str = "auto"
    classes: str | tuple[str, ...] = ()
    answer_at: str | None = None
    answer_pattern: str | None = None
    abstain: tuple[str, ...] = ()
    fields: tuple[str, ...] = ()
    classes_found: bool = False
    group: str | None = None
    candidates: tuple[Candidate, ...] = ()
    images: tuple[str, ...] = ()


class Label(_Stored):
    """A line of kept_labels.jsonl. Without a `gold`, a person looked and could not tell."""

    id: str
    gold: str | None = None
    aliases: tuple[str, ...] = ()


class Answer(_Stored):
    answer: str
    lower: float | None
    upper: float | None
    candidates: tuple[int, ...] = ()


class RemovedEdge(_Stored):
    source: int
    target: int
    relation: str
    cost: float


class Decision(_Stored):
    """A line of decisions.jsonl. Without `used`, all of the question's candidates were heard."""

    id: str
    answer: str | None
    lower: float
    upper: float
    confidence: float
    review: bool
    reasons: tuple[str, ...] = ()
    method: str | None = None
    status: str | None = None
    answers: tuple[Answer, ...] = ()
    notes: tuple[str, ...] = ()
    pruned: tuple[RemovedEdge, ...] = ()
    judge: dict[str, Any] | None = None
    used: int | None = None
    heard: tuple[int, ...] = ()


class Outcome(_Stored):
    """What became of a question, in the journal. With `retry`, a resumed run may do better."""

    decision: dict[str, Any]
    candidates: list[dict[str, Any]] | None = None
    usage: dict[str, int] = Field(default_factory=dict)
    retry: bool = False


Stored = TypeVar("Stored", bound=_Stored)


def checked(schema: type[Stored], data: Any, place: str) -> Stored:
    """`data` as a record of `schema`. `place` names the file and line in the error."""
    try:
        return schema.model_validate(data)
    except ValidationError as error:
        raise CredaxError(f"{place} is damaged: {first_fault(error)}") from None
