"""Candidates from live agents: best-of-N in the first round, debate in the later ones."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from credax.claims import clean_text, extract_answer
from credax.claims.graph import Candidate
from credax.errors import CredaxError
from credax.inputs import Question
from credax.lm import Agent, Failure, Message, Request, Sampling
from credax.runs.stages.prompts import Prompts
from credax.runs.store.calls import Calls
from credax.runs.store.jsonl import digest


@dataclass(frozen=True)
class Debate:
    """How candidates are generated. Each of an agent's `samples` is a debater of its own.

    Questions with recorded answers are left as they are, unless the panel is to `join` them.
    """

    rounds: int = 1
    samples: int = 1
    early_stop: bool = False
    join: bool = False
    seed: int = 0
    sampling: Sampling = field(default_factory=Sampling)


@dataclass
class _Floor:
    """One question's debate so far."""

    index: int
    question: Question
    candidates: list[Candidate]
    # By agent and sample, each debater's place in `candidates` in every round it spoke in.
    turns: dict[tuple[str, int], dict[int, int]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        seen: Counter[tuple[str, int]] = Counter()
        for place, candidate in enumerate(self.candidates):
            sample = seen[candidate.agent, candidate.round]
            seen[candidate.agent, candidate.round] += 1
            self.turns.setdefault((candidate.agent, sample), {})[candidate.round] = place

    def add(self, candidate: Candidate, sample: int) -> None:
        self.turns.setdefault((candidate.agent, sample), {})[candidate.round] = len(self.candidates)
        self.candidates.append(candidate)

    def is_due(self, agent: str, sample: int, round: int) -> bool:
        """Not if the turn is on record, nor if the debater dropped out of the round before."""
        turns = self.turns.get((agent, sample), {})
        return round not in turns and all(earlier in turns for earlier in range(round))

    def chat(self, agent: str, sample: int, round: int, prompts: Prompts) -> list[Message]:
        messages = prompts.opening(self.question)
        for earlier in range(round):
            own = self.turns[agent, sample][earlier]
            others = [
                place
                for place, candidate in enumerate(self.candidates)
                if candidate.round == earlier and place != own
            ]
            # A lone debater reviews its own answer.
            texts = [clean_text(self.candidates[place].text) for place in others or [own]]
            messages += [
                {"role": "assistant", "content": self.candidates[own].text},
                {"role": "user", "content": prompts.rejoinder(self.question, texts)},
            ]
        return messages

    def agrees(self, round: int) -> bool:
        texts = [candidate.text for candidate in self.candidates if candidate.round == round]
        try:
            answers = [extract_answer(text, self.question.choices) for text in texts]
        except CredaxError:
            return False
        return len(answers) > 1 and len(set(answers)) == 1 and None not in answers


def hold_debate(
    questions: Mapping[int, Question],
    agents: Sequence[Agent],
    debate: Debate,
    prompts: Prompts,
    calls: Calls,
) -> dict[int, Question]:
    """`questions`, by position in the input, with the candidates that `agents` write for them."""
    floors = [
        _Floor(index, question, list(question.candidates))
        for index, question in questions.items()
        if debate.join or not question.candidates
    ]
    active = floors
    for round in range(debate.rounds):
        for agent in agents:
            _speak(agent, active, round, debate, prompts, calls)
        active = [floor for floor in active if _goes_on(floor, round, debate, calls)]
    return dict(questions) | {
        floor.index: replace(
            floor.question, candidates=tuple(sorted(floor.candidates, key=lambda c: c.round))
        )
        for floor in floors
    }


def request_seed(seed: int, *purpose: str | int) -> int:
    """A seed that depends on what is asked of whom, and on no order or batch."""
    return int(digest([seed, *purpose]), 16) >> 65


def _speak(
    agent: Agent,
    floors: Sequence[_Floor],
    round: int,
    debate: Debate,
    prompts: Prompts,
    calls: Calls,
) -> None:
    turns, requests = [], []
    for floor in floors:
        question = floor.question
        for sample in range(debate.samples):
            if not floor.is_due(agent.name, sample, round):
                continue
            try:
                chat = floor.chat(agent.name, sample, round, prompts)
            except CredaxError as error:
                calls.fail(floor.index, Failure(str(error)))
                continue
            seed = request_seed(
                debate.seed, question.id, question.question, agent.name, round, sample
            )
            turns.append((floor, sample))
            requests.append(Request(chat, seed, question.images))
    labels = [{"round": round, "sample": sample} for _, sample in turns]
    stored = calls.agent(agent, [floor.index for floor, _ in turns], "reply", labels)
    replies = stored.generate(requests, debate.sampling)
    for (floor, sample), reply in zip(turns, replies, strict=True):
        if isinstance(reply, Failure):
            reason = f"{agent.name} gave no answer in round {round}: {reply.reason}"
            calls.fail(floor.index, replace(reply, reason=reason))
        else:
            floor.add(Candidate(agent.name, reply.text, round), sample)


def _goes_on(floor: _Floor, round: int, debate: Debate, calls: Calls) -> bool:
    # A reply that may yet arrive would change every later prompt, and waste the calls made on it.
    if any(failure.transient for failure in calls.failures[floor.index]):
        return False
    if debate.early_stop and round + 1 < debate.rounds and floor.agrees(round):
        calls.usage[floor.index]["stopped_early"] = 1
        return False
    return True
