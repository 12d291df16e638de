"""Everything that a run's results depend on, besides its questions."""

import hashlib
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from functools import cache, cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

from credax.lm import Agent
from credax.runs.stages.choose import Judge
from credax.runs.stages.debate import Debate
from credax.runs.stages.extract import extractor_key
from credax.runs.stages.prompts import Prompts
from credax.runs.store.jsonl import digest
from credax.selection import Calibration, Options


@dataclass(frozen=True)
class Plan:
    """Who writes and scores, and how the results are decided.

    Without a `debate` nothing is generated. `can_score` records what asking the agents showed,
    and `told` collects the notices given so far.
    """

    panel: str | None
    generators: tuple[Agent, ...]
    scorers: tuple[Agent, ...]
    debate: Debate | None
    prompts: Prompts
    calibration: Calibration
    options: Options
    batch_size: int
    questions: int = 0
    extractor: Agent | None = None
    judge: Judge | None = None
    can_score: Mapping[str, bool] = field(default_factory=dict)
    told: set[str] = field(default_factory=set, compare=False)

    @cached_property
    def settings(self) -> dict[str, Any]:
        """What the model calls depend on. A folder that holds work is locked to these."""
        agents = (*self.generators, *self.scorers)
        return {
            "models": {agent.name: agent.identity.to_json() for agent in agents},
            "generators": [agent.name for agent in self.generators],
            "scorers": [agent.name for agent in self.scorers],
            "debate": asdict(self.debate) if self.debate else None,
            "prompts": asdict(self.prompts) if agents else None,
        }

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
            "judge": self.judge and self.judge.to_json(),
            "options": asdict(self.options),
            "calibration": self.calibration.to_json(),
        }

    @cached_property
    def fingerprint(self) -> str:
        """Stored decisions are reused only under the same fingerprint."""
        return digest([self.settings, self.deciding, _code_digest()])

    def manifest(self, **totals: Any) -> dict[str, Any]:
        """The content of run.json."""
        return {
            "credax": version("credax"),
            "questions": self.questions,
            **totals,
            "panel": self.panel,
            "settings": self.settings,
            "can_score": self.can_score,
            "fingerprint": self.fingerprint,
            **self.deciding,
        }


@cache
def _code_digest() -> str:
    """Stands in for a version number, which installs from different commits share."""
    package = Path(__file__).parents[1]
    code = hashlib.sha256()
    for layer in ("answers", "claims", "selection", "solver", "runs"):
        for path in sorted((package / layer).rglob("*.py")):
            code.update(path.read_bytes())
    return code.hexdigest()
