"""Replies side by side: the claims that they share, how those relate, and how far agents agree."""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

from credax.answers.words import overlap
from credax.claims.graph import Edge, Mention, Relation, StatedClaim
from credax.claims.statements import Givens, ParsedReply

_SAME_WORDS = 0.6  # the overlap from which two statements are in much the same words
# Each parent costs the solver width, so a claim keeps few.
_MAX_PARENTS: dict[Relation, int] = {"support": 2, "contradict": 1, "refine": 1}
# A statement is compared with this many claims at most, which keeps the work linear.
_KEYWORDS, _CLAIMS_PER_KEYWORD = 4, 8


@dataclass
class MergedClaim:
    """A claim as it was first stated, the replies that make it, and the claims against it."""

    statement: StatedClaim
    makers: list[ParsedReply] = field(default_factory=list)
    rivals: list["MergedClaim"] = field(default_factory=list)


class Merger:
    """Takes the statements of one reply after another, and grows the claims and edges."""

    def __init__(self, replies: Sequence[ParsedReply]) -> None:
        self.nodes: list[MergedClaim] = []
        self._relations: dict[tuple[int, int], Relation] = {}
        self._parents: dict[tuple[int, Relation], int] = defaultdict(int)
        self._by_key: dict[Hashable, int] = {}
        self._by_work: dict[Hashable, int] = {}
        self._by_result: dict[tuple[str, float | None], int] = {}
        self._by_word: dict[str, list[int]] = defaultdict(list)
        self.mentions = {reply: self._add(reply) for reply in replies}
        edges = (Edge(*pair, relation) for pair, relation in self._relations.items())
        self.edges = tuple(sorted(edges, key=lambda edge: (edge.target, edge.source)))

    def _add(self, reply: ParsedReply) -> tuple[Mention, ...]:
        """Merge in a reply's statements, and give the first place where it makes each claim."""
        producers: dict[float, int] = {}
        claims, mentions = [], []
        for statement in reply.statements:
            claims.append(claim := self._claim_for(reply, statement))
            if reply not in self.nodes[claim].makers[-1:]:
                self.nodes[claim].makers.append(reply)
                mentions.append(Mention(claim, statement.start, statement.end))
            if statement.result is not None:
                for operand in statement.operands:
                    if operand in producers:
                        self._relate(producers[operand], claim, "support")
                producers[statement.result] = claim
                self._by_result[reply.candidate.agent, statement.result] = claim
        for source, target, relation in reply.edges or ():
            self._relate(claims[source], claims[target], relation)
        return tuple(mentions)

    def _relate(self, source: int, target: int, relation: Relation) -> None:
        """Add an edge, unless it points backward or its target has enough of its kind.

        Nothing speaks for a calculation that fails.
        """
        if relation == "contradict":
            source, target = sorted((source, target))
        elif self.nodes[target].statement.arithmetic is False:
            return
        is_new = source < target and (source, target) not in self._relations
        if is_new and self._parents[target, relation] < _MAX_PARENTS[relation]:
            self._relations[source, target] = relation
            self._parents[target, relation] += 1
            if relation == "contradict":
                self.nodes[source].rivals.append(self.nodes[target])
                self.nodes[target].rivals.append(self.nodes[source])

    def _claim_for(self, reply: ParsedReply, statement: StatedClaim) -> int:
        key = _key(statement)
        if key in self._by_key:
            return self._by_key[key]
        similar = self._similar(statement)
        for other in similar:
            if _paraphrases(statement, self.nodes[other].statement):
                return other
        claim = self._by_key[key] = len(self.nodes)
        self.nodes.append(MergedClaim(statement))
        for word in statement.words:
            self._by_word[word].append(claim)
        if statement.operators:
            rival = self._by_work.setdefault((statement.operands, statement.operators), claim)
            first = self.nodes[rival].statement
            either_fails = first.arithmetic is False or statement.arithmetic is False
            if either_fails and first.result != statement.result:
                self._relate(rival, claim, "contradict")
        for other in similar:
            if _conflict(reply, statement, self.nodes[other]):
                self._relate(other, claim, "contradict")
        if (earlier := self._restated(reply, statement, similar)) is not None:
            self._relate(earlier, claim, "refine")
        return claim

    def _similar(self, statement: StatedClaim) -> list[int]:
        """The claims that share most of their words with a statement, closest first."""
        seen = sorted((len(self._by_word[w]), w) for w in statement.words if w in self._by_word)
        claims = {
            claim
            for _, word in seen[:_KEYWORDS]
            for claim in self._by_word[word][-_CLAIMS_PER_KEYWORD:]
        }
        ranked = sorted(
            (-overlap(statement.words, self.nodes[c].statement.words), c) for c in claims
        )
        return [claim for distance, claim in ranked if -distance >= _SAME_WORDS]

    def _restated(
        self, reply: ParsedReply, statement: StatedClaim, similar: list[int]
    ) -> int | None:
        """An earlier claim that a statement puts in another way."""
        candidate = reply.candidate
        earlier = self._by_result.get((candidate.agent, statement.result))
        if earlier is not None and statement.words & self.nodes[earlier].statement.words:
            return earlier
        for claim in similar:
            node = self.nodes[claim]
            other = node.statement
            agrees = other.result == statement.result and other.negated == statement.negated
            if agrees and node.makers[0].candidate.round < candidate.round:
                return claim
        return None


class AgentText:
    """All that one agent wrote on a question. Each of its replies has an equal say."""

    def __init__(self, replies: Sequence[ParsedReply]) -> None:
        self._count = len(replies)
        self._answers = Counter([reply.answer for reply in replies if reply.answer is not None])
        self._results = Counter([result for reply in replies for result in reply.results])
        self._numbers = Counter([number for reply in replies for number in reply.numbers])
        self._words = Counter([word for reply in replies for word in reply.words])
        self._mean_results = self._results.total() / self._count

    def on_reply(self, givens: Givens, reply: ParsedReply) -> float:
        """Half for the same answer, and half for the same results, or else words, on the way."""
        same_answer = self._answers.get(reply.answer, 0) / self._count
        if reply.results:
            shared = self._held(self._results, reply.results)
            same_steps = shared / (len(reply.results) + self._mean_results - shared)
        elif own_words := reply.words - givens.words:
            same_steps = self._held(self._words, own_words) / len(own_words)
        else:
            return same_answer
        return min(1.0, (same_answer + same_steps) / 2)

    def on_claim(self, statement: StatedClaim, made: int, denied: int) -> float:
        """Fully in the `made` replies that make it, not at all in the `denied` that contradict it.

        The rest agree as far as they hold its result, or else its words.
        """
        if statement.arithmetic is False:
            echo = 0.0
        elif statement.result is not None:
            echo = self._held(self._numbers, [abs(statement.result)])
        else:
            echo = self._held(self._words, statement.words) / max(len(statement.words), 1)
        return (made + echo * (self._count - made - denied)) / self._count

    def _held(self, counts: Counter[Any], items: Collection[object]) -> float:
        """How many of the items a reply of this agent holds on average."""
        return sum(counts.get(item, 0) for item in items) / self._count


def _conflict(reply: ParsedReply, statement: StatedClaim, node: MergedClaim) -> bool:
    """Whether two replies say opposite things in much the same words."""
    other = node.statement
    if reply in node.makers[-1:]:
        return False
    if statement.result is None or other.result is None:
        same_subject = statement.operands == other.operands and statement.result == other.result
        return same_subject and statement.negated != other.negated
    # Two steps that sound alike are different quantities if either author has both values.
    has_both = other.result in reply.results or statement.result in node.makers[0].results
    return len(statement.words) > 1 and not has_both


def _key(statement: StatedClaim) -> Hashable:
    if statement.operators:
        failed = statement.arithmetic is False
        return statement.operands, statement.operators, statement.result, failed
    return statement.words, statement.operands, statement.result, statement.negated


def _paraphrases(statement: StatedClaim, other: StatedClaim) -> bool:
    """For two statements in much the same words."""
    if statement.operators or other.operators or statement.negated != other.negated:
        return False
    if statement.result is not None or other.result is not None:
        return statement.result == other.result
    return statement.operands == other.operands
