"""Everything that a run's results depend on, besides its questions."""

import hashlib
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cache, cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

from credax.errors import CredaxError
from credax.lm import Agent, Panel, Sampling
from credax.runs.stages.prompts import Prompts
from credax.runs.store import schema
from credax.runs.store.jsonl import digest
from credax.selection import Calibration, Decision, Options
from credax.selection.evidence.survey import Survey
from credax.selection.gate import Condition
from credax.selection.stopping import Stopping, warm_up_for


@dataclass(frozen=True)
class Choosing:
    """Who chooses and how. One that `scores` picks the likeliest label, and writes nothing."""

    agent: Agent
    scores: bool
    sampling: Sampling
    condition: str = Condition.GATED
    size: int = 3
    seed: int = 0

    def __post_init__(self) -> None:
        Condition(self.condition)
        if self.size < 2:
            raise CredaxError(f"a judge needs a shortlist of 2 answers or more, not {self.size}")

    def to_json(self) -> dict[str, object]:
        """Everything that the choices depend on."""
        return {
            "agent": self.agent.name,
            "model": self.agent.identity.to_json(),
            "sampling": None if self.scores else self.sampling.to_json(),
            "condition": str(self.condition),
            "size": self.size,
            "seed": self.seed,
        }


@dataclass(frozen=True)
class Plan:
    """Who writes and scores, and how the results are decided.

    Attributes:
        panel: With only the agents that take part in each role, and the prompts that were chosen.
        debate: How replies are generated; None if none are.
        calibration: As it was given, without what the run has learnt.
        chose_calibration: If not, a folder that `keeps_calibration` stays with its own.
        learns: Whether the run surveys its own questions.
        given: A digest of the kinds, answers and scores that came with the input.
        can_score: What asking the agents showed.
        history: The settings that the folder's calls were made under.
        survey: What it has learnt so far, and `surveyed` whether that is from all its replies.
        fit: The last fit to the folder's labels. It decides, but never changes who is asked.
    """

    panel: Panel
    debate: schema.Debate | None
    extractor: Agent | None
    choosing: Choosing | None
    calibration: Calibration
    chose_calibration: bool
    learns: bool
    options: Options
    batch_size: int
    # The rest is settled from the input and the folder.
    questions: int = 0
    given: str = ""
    can_score: Mapping[str, bool] = field(default_factory=dict)
    history: schema.History = field(default_factory=schema.History)
    keeps_calibration: bool = False
    survey: Survey | None = None
    surveyed: bool = False
    fit: schema.Fit | None = None

    @cached_property
    def prompts(self) -> Prompts:
        return Prompts.replacing(self.panel.prompts)

    @property
    def agents(self) -> list[Agent]:
        """Those of the panel that write, score or rate."""
        panel = self.panel
        names = (*panel.generators, *panel.scorers, *panel.verifiers, *panel.reward_models)
        return [panel.agents[name] for name in dict.fromkeys(names)]

    @property
    def changes_candidates(self) -> bool:
        """Whether models add to the input's candidates, which candidates.jsonl then holds."""
        return self.settings.changes_candidates

    @cached_property
    def deciding_with(self) -> Calibration:
        """The calibration that decides."""
        return Calibration.from_json(self.fit.calibration) if self.fit else self._unfitted

    def held_out(self, id: str) -> Decision | None:
        """A labelled question's decision, which comes from a fit that did not see its label."""
        line = self.fit and self.fit.held_out.get(id)
        return Decision.from_json(line) if line else None

    @cached_property
    def _unfitted(self) -> Calibration:
        return replace(self.calibration, survey=self.survey) if self.survey else self.calibration

    @cached_property
    def stopping(self) -> Stopping | None:
        """It reads only what a warm-up learnt, whose calls do not depend on that."""
        if self.options.stop_margin is None:
            return None
        warms_up = self.learns and (self.debate is None or self.debate.warms_up)
        calibration = self._unfitted if warms_up else self.calibration
        warm_up = warm_up_for(self.questions) if warms_up else 0
        return Stopping(calibration, self.options.stop_margin, self.panel.costs, warm_up)

    @cached_property
    def settings(self) -> schema.Settings:
        """What the model calls depend on."""
        return schema.Settings(
            models={agent.name: agent.identity for agent in self.agents},
            generators=list(self.panel.generators),
            scorers=list(self.panel.scorers),
            verifiers=list(self.panel.verifiers),
            reward_models=list(self.panel.reward_models),
            debate=self.debate,
            prompts=asdict(self.prompts) if self.agents else None,
        )

    @cached_property
    def deciding(self) -> dict[str, Any]:
        """What only the decisions depend on. These may change from one command to the next."""
        extractor = self.extractor and {
            "agent": self.extractor.name,
            "model": self.extractor.identity.to_json(),
            "key": extractor_key(self.extractor),
        }
        return {
            "extractor": extractor,
            "judge": self.choosing and self.choosing.to_json(),
            "options": asdict(self.options),
            "calibration": self._unfitted.to_json(),
        }

    @cached_property
    def fingerprint(self) -> str:
        """Stored decisions are reused only under the same fingerprint."""
        return digest([self._replies_heard, self.deciding, self.fit and self.fit.model_dump()])

    @cached_property
    def survey_key(self) -> str:
        """A stored survey is reused only under the same key."""
        return digest([self._replies_heard, self.questions])

    @cached_property
    def _replies_heard(self) -> list[Any]:
        """All that decides which replies are heard, and how they are read."""
        stopping = self.stopping and [
            self.options.stop_margin,
            dict(self.panel.costs),
            self.calibration.to_json(),
        ]
        return [self.settings.model_dump(), self.given, stopping, _code_digest()]

    def manifest(self, **totals: Any) -> schema.Manifest:
        """The content of run.json."""
        return schema.Manifest(
            credax=version("credax"),
            questions=self.questions,
            panel=self.panel.name or None,
            settings=self.settings,
            history=self.history,
            can_score=dict(self.can_score),
            fingerprint=self.fingerprint,
            keeps_calibration=self.keeps_calibration,
            learnt=self.survey is not None,
            learnt_from=self.survey_key if self.surveyed else None,
            basis=digest([self.survey_key, self.deciding | {"judge": None}]),
            fit=self.fit,
            **self.deciding,
            **totals,
        )


def extractor_key(agent: Agent) -> str:
    """Tells this agent's extractions from those that others made in the same folder."""
    return digest([agent.name, agent.identity.to_json()])


@cache
def _code_digest() -> str:
    """Stands in for a version number, which installs from different commits share."""
    package = Path(__file__).parents[2]
    code = hashlib.sha256()
    for layer in ("answers", "claims", "selection", "solver", "runs"):
        for path in sorted((package / layer).rglob("*.py")):
            code.update(path.read_bytes())
    return code.hexdigest()
