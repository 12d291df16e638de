"""Candidates from live agents: best-of-N in the first round, debate in the later ones."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from credax.answers import clean_text
from credax.claims.graph import Candidate
from credax.errors import CredaxError
from credax.inputs import Question
from credax.lm import Agent, Failure, Message, Reply, Request, Sampling
from credax.plumbing.limits import MAX_AGENTS, MAX_CANDIDATES, refuse_past
from credax.runs import chain
from credax.runs.stages.prompts import Prompts
from credax.runs.stages.together import together
from credax.runs.store.calls import Calls, StoredAgent
from credax.runs.store.jsonl import digest
from credax.selection.stopping import Stopping, Vote


@dataclass(frozen=True)
class Debate:
    """How candidates are generated. Each of an agent's `samples` is a debater of its own.

    Questions with recorded answers are left as they are, unless the panel is to `join` them.
    With `early_stop`, a round is asked for in waves. A debate that `warms_up` first hears everyone
    on a few questions.
    """

    rounds: int = 1
    samples: int = 1
    early_stop: bool = False
    warms_up: bool = True
    join: bool = False
    seed: int = 0
    sampling: Sampling = field(default_factory=Sampling)

    def check_size(self, agents: int, recorded: int = 0) -> None:
        """Refuse a debate that would pay for more replies than a question may have."""
        refuse_past(MAX_AGENTS, agents, "agents that answer", "take some out of the panel")
        replies = agents * self.samples * self.rounds + recorded
        what = "replies to one question (agents × samples × rounds, and any on record)"
        refuse_past(MAX_CANDIDATES, replies, what, "ask for fewer samples or rounds")


Debater = tuple[str, int]
"""An agent's name, and the number of one of its samples."""


@dataclass
class _Floor:
    """One question's debate so far.

    In the round in hand, some debaters are `waiting` to be asked and others have `replied`.
    """

    index: int
    question: Question
    candidates: list[Candidate]
    stopping: Stopping | None
    # By agent and sample, each debater's place in `candidates` in every round it spoke in.
    turns: dict[Debater, dict[int, int]] = field(default_factory=dict)
    waiting: list[Debater] = field(default_factory=list)
    replied: dict[Debater, Candidate] = field(default_factory=dict)

    def __post_init__(self) -> None:
        seen: Counter[tuple[str, int]] = Counter()
        for place, candidate in enumerate(self.candidates):
            sample = seen[candidate.agent, candidate.round]
            seen[candidate.agent, candidate.round] += 1
            self.turns.setdefault((candidate.agent, sample), {})[candidate.round] = place

    def open_round(self, debaters: Sequence[Debater], round: int) -> None:
        self.waiting = [debater for debater in debaters if self.is_due(*debater, round)]
        if self.stopping:
            order = self.stopping.order([agent for agent, _ in self.waiting])
            self.waiting = [self.waiting[index] for index in order]

    def next_wave(self, round: int, later: Sequence[str]) -> list[Debater]:
        """Take the debaters to ask now from those that wait."""
        count = len(self.waiting)
        if self.stopping and count:
            agents = [agent for agent, _ in self.waiting]
            count = self.stopping.wave(self.votes(round), agents, later)
        wave, self.waiting = self.waiting[:count], self.waiting[count:]
        return wave

    def close_round(self, debaters: Sequence[Debater], round: int) -> None:
        """Add the replies in the panel's order, so that later prompts ignore who came first."""
        for debater in debaters:
            if candidate := self.replied.pop(debater, None):
                self.turns.setdefault(debater, {})[round] = len(self.candidates)
                self.candidates.append(candidate)

    def votes(self, round: int) -> list[Vote]:
        said = [candidate for candidate in self.candidates if candidate.round == round]
        candidates = (*said, *self.replied.values())
        return chain.votes_so_far(replace(self.question, candidates=candidates))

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


def hold_debate(
    questions: Mapping[int, Question],
    agents: Sequence[Agent],
    debate: Debate,
    prompts: Prompts,
    stopping: Stopping | None,
    calls: Calls,
) -> dict[int, Question]:
    """`questions`, by position in the input, with the candidates that `agents` write for them."""
    floors, names = [], {agent.name for agent in agents}
    for index, question in questions.items():
        if debate.join or not question.candidates:
            recorded = list(question.candidates)
            try:
                debate.check_size(len(agents), sum(each.agent not in names for each in recorded))
                floors.append(_Floor(index, question, recorded, stopping and stopping.at(index)))
            except CredaxError as error:
                calls.fail(index, Failure(str(error)))
    debaters = [(agent.name, sample) for agent in agents for sample in range(debate.samples)]
    active = floors
    for round in range(debate.rounds):
        later = [agent for agent, _ in debaters] * (debate.rounds - round - 1)
        for floor in active:
            floor.open_round(debaters, round)
        # A wave spans all the questions that are still open, so that the agents' batches are full.
        while wave := [
            (floor, debater)
            for floor in active
            # After a passing fault the question waits for a resume, which may settle it sooner.
            if not _has_passing_fault(floor, calls)
            for debater in floor.next_wave(round, later)
        ]:
            _hear_wave(wave, agents, round, debate, prompts, calls)
        for floor in active:
            floor.close_round(debaters, round)
        active = [floor for floor in active if _goes_on(floor, round, later, calls)]
    return dict(questions) | {
        floor.index: replace(
            floor.question, candidates=tuple(sorted(floor.candidates, key=lambda c: c.round))
        )
        for floor in floors
    }


class _Turn(NamedTuple):
    """A reply that an agent owes, on a floor and as one of its samples."""

    floor: _Floor
    sample: int
    request: Request


def _hear_wave(
    wave: Sequence[tuple[_Floor, Debater]],
    agents: Sequence[Agent],
    round: int,
    debate: Debate,
    prompts: Prompts,
    calls: Calls,
) -> None:
    """Ask the debaters of `wave`, and put their replies on their floors."""
    due: dict[str, list[_Turn]] = {agent.name: [] for agent in agents}
    for floor, (name, sample) in wave:
        question = floor.question
        try:
            chat = floor.chat(name, sample, round, prompts)
        except CredaxError as error:
            calls.fail(floor.index, Failure(str(error)))
            continue
        # The questions about the fields of one reply send the same request, which is made once.
        whole = question.id.removesuffix(f"/{question.group}") if question.fields else question.id
        # The seed has 63 bits, and depends on what is asked of whom, and on no order or batch.
        seed = int(digest([debate.seed, whole, question.question, name, round, sample]), 16) >> 65
        due[name].append(_Turn(floor, sample, Request(chat, seed, question.images)))

    def stored(agent: Agent) -> StoredAgent:
        turns = due[agent.name]
        labels = [{"round": round, "sample": turn.sample} for turn in turns]
        return StoredAgent(agent, calls, [turn.floor.index for turn in turns], "reply", labels)

    def speak(agent: StoredAgent) -> list[Reply | Failure]:
        return agent.generate([turn.request for turn in due[agent.name]], debate.sampling)

    speakers = [stored(agent) for agent in agents]
    for agent, replies in zip(speakers, together(speakers, speak), strict=True):
        for i, (floor, sample, _) in enumerate(due[agent.name]):
            if isinstance(reply := replies[i], Failure):
                agent.fail(i, f"gave no answer in round {round}", reply)
            else:
                cut_off = reply.finish == "length"
                candidate = Candidate(agent.name, reply.text, round, cut_off=cut_off)
                floor.replied[agent.name, sample] = candidate


def _goes_on(floor: _Floor, round: int, later: Sequence[str], calls: Calls) -> bool:
    # A reply that may yet arrive would change every later prompt, and waste the calls made on it.
    if _has_passing_fault(floor, calls):
        return False
    stopping, unasked = floor.stopping, len(floor.waiting) + len(later)
    if stopping and unasked and (floor.waiting or stopping.ends_debate(floor.votes(round), later)):
        calls.usage[floor.index].update(stopped_early=1, calls_saved=unasked)
        return False
    return True


def _has_passing_fault(floor: _Floor, calls: Calls) -> bool:
    return any(
        failure.transient and not failure.stubborn for failure in calls.failures[floor.index]
    )
