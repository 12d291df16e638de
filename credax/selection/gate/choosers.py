"""Local and remote agents as choosers for the gate."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from credax.errors import CredaxError
from credax.lm import Agent, Failure, Panel, Request, Sampling, ScoreRequest, load_panel
from credax.lm.agent import gives_likelihoods
from credax.selection.gate.prompts import Prompt


@dataclass
class Chooser:
    """An agent as the gate's `generate`. It asks each distinct prompt once.

    Without `sampling` the agent writes nothing, and its likeliest label wins.
    """

    agent: Agent
    sampling: Sampling | None = None
    replies: dict[str, str | Failure] = field(default_factory=dict, repr=False)

    @classmethod
    def load(cls, agent: str, panel: Panel | str | Path = "tiny") -> "Chooser":
        """An agent of a panel. It scores the labels if it can, and else writes a reply."""
        panel = panel if isinstance(panel, Panel) else load_panel(panel)
        if agent not in panel.agents:
            raise CredaxError(
                f"the panel {panel.name!r} has no agent {agent!r}; "
                f"its agents are {', '.join(panel.agents)}"
            )
        scores = agent in panel.scorers and gives_likelihoods(panel.agents[agent])
        return cls(panel.agents[agent], None if scores else greedy(panel.sampling))

    def __call__(self, prompts: Sequence[Prompt]) -> list[str | None]:
        if new := {prompt.text: prompt for prompt in prompts if not self._settled(prompt)}:
            replies = self._ask(list(new.values()))
            self.replies.update(zip(new, replies, strict=True))
        found = (self.replies[prompt.text] for prompt in prompts)
        return [None if isinstance(reply, Failure) else reply for reply in found]

    @property
    def failures(self) -> list[Failure]:
        return [reply for reply in self.replies.values() if isinstance(reply, Failure)]

    def _ask(self, prompts: Sequence[Prompt]) -> list[str | Failure]:
        chats = [[{"role": "user", "content": prompt.text}] for prompt in prompts]
        if self.sampling is not None:
            replies = self.agent.generate([Request(chat, 0) for chat in chats], self.sampling)
            return [reply if isinstance(reply, Failure) else reply.text for reply in replies]

        # Without its closing bracket, A would be a prefix of AA and always the likelier.
        texts = [[f"({label})" for label in prompt.labels] for prompt in prompts]
        scored = self.agent.score(list(map(ScoreRequest, chats, texts)))
        results: list[str | Failure] = []
        for labels, scores in zip(texts, scored, strict=True):
            totals = [each.total for each in scores if not isinstance(each, Failure)]
            failures = [each for each in scores if isinstance(each, Failure)]
            results.append(failures[0] if failures else labels[totals.index(max(totals))])
        return results

    def _settled(self, prompt: Prompt) -> bool:
        reply = self.replies.get(prompt.text)
        return reply is not None and not (isinstance(reply, Failure) and reply.transient)


def greedy(sampling: Sampling) -> Sampling:
    """A panel's token limit without its randomness, so that conditions differ by prompt alone."""
    return Sampling(temperature=0.0, top_p=1.0, max_tokens=sampling.max_tokens)
