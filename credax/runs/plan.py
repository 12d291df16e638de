"""Everything that a run's results depend on, besides its questions."""

import hashlib
from dataclasses import asdict, dataclass, field
from functools import cache, cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

from credax.lm import Agent
from credax.runs.debate import Debate
from credax.runs.files import digest
from credax.runs.prompts import Prompts
from credax.selection import Calibration, Options


@dataclass(frozen=True)
class Plan:
    """Who writes and scores, and how the results are decided.

    Without a `debate` nothing is generated. `told` collects the notices given so far.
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
    cannot_score: tuple[str, ...] = ()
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
        return {"options": asdict(self.options), "calibration": self.calibration.to_json()}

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
            "cannot_score": self.cannot_score,
            "fingerprint": self.fingerprint,
            **self.deciding,
        }


@cache
def _code_digest() -> str:
    """Stands in for a version number, which installs from different commits share."""
    package = Path(__file__).parents[1]
    code = hashlib.sha256()
    for layer in ("claims", "selection", "solver"):
        for path in sorted((package / layer).rglob("*.py")):
            code.update(path.read_bytes())
    return code.hexdigest()
