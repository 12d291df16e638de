"""Candidates from live agents: best-of-N in the first round, debate in the later ones."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import zip_longest

from credax.answers import clean_text
from credax.claims.graph import Candidate
from credax.errors import CredaxError
from credax.lm import Failure, Message, Request
from credax.plumbing.limits import MAX_AGENTS, MAX_CANDIDATES, refuse_past
from credax.runs import chain
from credax.runs.schedule.plan import Plan
from credax.runs.stages.calls import Call, Calls, Work
from credax.runs.store.jsonl import digest
from credax.runs.store.schema import Debate
from credax.selection.stopping import Vote

Debater = tuple[str, int]
"""An agent's name, and the number of one of its samples."""


def check_size(debate: Debate, agents: int, recorded: int = 0) -> None:
    """Refuse a debate that would pay for more replies than a question may have."""
    refuse_past(MAX_AGENTS, agents, "agents that answer", "take some out of the panel")
    replies = agents * debate.samples * debate.rounds + recorded
    what = "replies to one question (agents × samples × rounds, and any on record)"
    refuse_past(MAX_CANDIDATES, replies, what, "ask for fewer samples or rounds")


def hold_debate(batch: Sequence[Work], debate: Debate, plan: Plan, calls: Calls) -> None:
    """Add to each question the candidates that the panel writes for it."""
    names, floors = plan.panel.generators, []
    for work in batch:
        recorded = work.question.candidates
        if debate.join or not recorded:
            try:
                check_size(debate, len(names), sum(each.agent not in names for each in recorded))
                floors.append(_Floor(work, debate, plan).waves())
            except CredaxError as error:
                work.fail(Failure(str(error)))
    # Each step takes a wave from every question that is still open, to fill the agents' batches.
    for waves in zip_longest(*floors, fillvalue=()):
        due = [call for wave in waves for call in wave]
        calls.make(sorted(due, key=lambda call: names.index(call.agent.name)))


class _Floor:
    """One question's debate: what has been `said`, and by round each debater's `turns`."""

    def __init__(self, work: Work, debate: Debate, plan: Plan) -> None:
        self.work, self.debate, self.plan = work, debate, plan
        self.said = list(work.question.candidates)
        self.turns: defaultdict[Debater, dict[int, Candidate]] = defaultdict(dict)
        samples: Counter[tuple[str, int]] = Counter()
        for each in self.said:
            self.turns[each.agent, samples[each.agent, each.round]][each.round] = each
            samples[each.agent, each.round] += 1

    def waves(self) -> Iterator[Iterable[Call]]:
        """Hold the debate. The calls of each wave must be made before the next is asked for."""
        work, debate = self.work, self.debate
        stopping = self.plan.stopping and self.plan.stopping.at(work.index)
        names = self.plan.panel.generators
        debaters = {(name, sample): name for name in names for sample in range(debate.samples)}
        for round in range(debate.rounds):
            later = [*debaters.values()] * (debate.rounds - round - 1)
            due = {each: name for each, name in debaters.items() if self._is_due(each, round)}
            replied: dict[Debater, Candidate] = {}
            votes = partial(self._votes, round, replied.values())
            unasked = len(due)
            for wave in stopping.waves(due, later, votes) if stopping else [list(due)]:
                calls, unasked = self._calls(wave, round), unasked - len(wave)
                yield calls.values()
                for debater, call in calls.items():
                    if reply := call.result:
                        cut_off = reply.finish == "length"
                        replied[debater] = Candidate(debater[0], reply.text, round, cut_off=cut_off)
                if self._waits_for_a_resume():
                    break

            # Replies join in the panel's order, so that later prompts ignore who came first.
            for debater in filter(replied.__contains__, debaters):
                self.turns[debater][round] = replied[debater]
                self.said.append(replied[debater])
            if self._waits_for_a_resume():
                break
            if unasked or (stopping and later and stopping.ends_debate(self._votes(round), later)):
                work.usage.update(stopped_early=1, calls_saved=unasked + len(later))
                break
        by_round = sorted(self.said, key=lambda each: each.round)
        work.question = replace(work.question, candidates=tuple(by_round))

    def _is_due(self, debater: Debater, round: int) -> bool:
        """Not if the turn is on record, nor if the debater dropped out of the round before."""
        turns = self.turns[debater]
        return round not in turns and all(earlier in turns for earlier in range(round))

    def _waits_for_a_resume(self) -> bool:
        """A reply that may yet arrive could settle the question, or change every later prompt."""
        return any(failure.transient and not failure.stubborn for failure in self.work.failures)

    def _votes(self, round: int, new: Iterable[Candidate] = ()) -> list[Vote]:
        said = [each for each in self.said if each.round == round]
        return chain.votes(replace(self.work.question, candidates=(*said, *new)))

    def _calls(self, wave: Sequence[Debater], round: int) -> dict[Debater, Call]:
        question, debate, calls = self.work.question, self.debate, {}
        # The questions about the fields of one reply send the same request, which is made once.
        whole = question.id.removesuffix(f"/{question.group}") if question.fields else question.id
        for name, sample in wave:
            try:
                chat = self._chat((name, sample), round)
            except CredaxError as error:
                self.work.fail(Failure(str(error)))
                continue
            # The seed has 63 bits, and depends on what is asked of whom, and on no order or batch.
            asked = digest([debate.seed, whole, question.question, name, round, sample])
            request = Request(chat, int(asked, 16) >> 65, question.images)
            agent, labels = self.plan.panel.agents[name], {"round": round, "sample": sample}
            calls[name, sample] = Call(self.work, agent, "reply", request, debate.sampling, labels)
        return calls

    def _chat(self, debater: Debater, round: int) -> list[Message]:
        question, prompts = self.work.question, self.plan.prompts
        messages = prompts.opening(question)
        for earlier in range(round):
            own = self.turns[debater][earlier]
            others = [each for each in self.said if each.round == earlier and each is not own]
            # A lone debater reviews its own answer.
            texts = [clean_text(each.text) for each in others or [own]]
            messages += [
                {"role": "assistant", "content": own.text},
                {"role": "user", "content": prompts.rejoinder(question, texts)},
            ]
        return messages
