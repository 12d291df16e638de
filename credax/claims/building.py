"""From the replies to one question to its claim graph, in which equal statements are one claim."""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain

from credax.answers import UNDECLARED, AnswerForm, Found, as_options
from credax.answers.comparing import compare
from credax.answers.replies.cleaning import Cleaned, clean_reply
from credax.answers.words import overlap
from credax.claims.features import candidate_features, claim_features
from credax.claims.graph import (
    NOT_GIVEN,
    Candidate,
    Claim,
    ClaimGraph,
    Edge,
    Mention,
    Reading,
    Relation,
    StatedClaim,
)
from credax.claims.statements import Givens, ParsedReply
from credax.errors import CredaxError
from credax.plumbing import limits
from credax.plumbing.limits import refuse_past

_REMEDY = "use fewer agents, samples or rounds"
_SAME_WORDS = 0.6  # the overlap from which two statements are in much the same words
# Each parent costs the solver width, so a claim keeps few.
_MAX_PARENTS: dict[Relation, int] = {"support": 2, "contradict": 1, "refine": 1}
# A statement is compared with this many claims at most, which keeps the work linear.
_KEYWORDS, _CLAIMS_PER_KEYWORD = 4, 8


def build_graph(
    question: str,
    choices: Sequence[str] | None,
    candidates: Sequence[Candidate],
    *,
    answers: Sequence[Found] | None = None,
    extractions: Sequence[str | None] | None = None,
) -> ClaimGraph:
    """Read the candidates' claims, merge them and relate them.

    Args:
        question: The question's text.
        choices: Its options, if it has any.
        candidates: Its replies.
        answers: What `candidate_answers` gives for them; by default, with nothing declared.
        extractions: A model's output for each of `extraction_prompts`, or None where it failed.
            Without one, a reply's claims are found by rule.
    """
    texts = reply_texts(candidates)
    if extractions is not None and len(extractions) != len(candidates):
        raise CredaxError(f"{len(extractions)} extractions for {len(candidates)} candidates")
    if answers is None:
        answers = candidate_answers(choices, candidates, question=question)
    givens = Givens(question, choices)
    outputs = [None] * len(candidates) if extractions is None else extractions
    parsed, count = [], 0
    for candidate, text, answer, output in zip(candidates, texts, answers, outputs, strict=True):
        try:
            parsed.append(ParsedReply(givens, candidate, text, answer, output))
        except CredaxError as error:
            raise CredaxError(f"agent {candidate.agent!r}: {error}") from None
        count += len(parsed[-1].statements)
        refuse_past(limits.MAX_QUESTION_CLAIMS, count, "claims on one question", _REMEDY)

    # Merging and the caps on edges favour what comes first, so the order is the graph's own.
    replies = _in_merging_order(parsed)
    merger = _Merger(replies)
    written = defaultdict(list)
    for reply in parsed:
        written[reply.candidate.agent].append(reply)
    agents = {agent: _AgentText(own) for agent, own in written.items()}
    readings = {}
    for reply, features in zip(replies, candidate_features(givens, replies), strict=True):
        author = reply.candidate.agent
        others = (agent for agent in agents if agent != author)
        readings[reply] = Reading(
            agent=author,
            round=reply.candidate.round,
            text=reply.text,
            answer=reply.answer,
            source=reply.source,
            mentions=merger.mentions[reply],
            agreement={agent: agents[agent].on_reply(givens, reply) for agent in others},
            features=features,
        )
    return ClaimGraph(
        readings=tuple(readings[reply] for reply in parsed),
        claims=tuple(_claim(node, agents) for node in merger.nodes),
        edges=merger.edges,
        answers=tuple(dict.fromkeys(each.answer for each in answers if each.answer is not None)),
        fallbacks=0 if extractions is None else sum(reply.edges is None for reply in replies),
    )


def _in_merging_order(replies: Sequence[ParsedReply]) -> list[ParsedReply]:
    """By round, with the sound, the widely shared and the long first."""
    backing = Counter([answer for answer, _ in {(r.answer, r.text) for r in replies} if answer])

    def rank(reply: ParsedReply) -> tuple[object, ...]:
        candidate, shared = reply.candidate, backing[reply.answer or ""]
        return candidate.round, reply.fails, -shared, -len(reply.text), reply.text, candidate.agent

    return sorted(replies, key=rank)


def candidate_answers(
    choices: Sequence[str] | None,
    candidates: Sequence[Candidate],
    form: AnswerForm = UNDECLARED,
    question: str = "",
) -> list[Found]:
    """Each candidate's answer and where it came from, without the work of reading claims.

    Answers that are the same have one spelling. The `question` tells a free-text answer from the
    words around it, which only repeat the question.
    """
    return compare(answer_sources(candidates), as_options(choices), form, question).found


def answer_sources(candidates: Sequence[Candidate]) -> list[Cleaned | str | None]:
    """What each candidate's answer is read from: the one that the user gave, or else its reply."""
    return [_cleaned(each) if each.answer is NOT_GIVEN else each.answer for each in candidates]


def reply_texts(candidates: Sequence[Candidate]) -> list[str]:
    """Each candidate's text as `build_graph` reads it, or its refusal of a question too large."""
    refuse_past(limits.MAX_CANDIDATES, len(candidates), "candidates for one question", _REMEDY)
    agents = {candidate.agent for candidate in candidates}
    refuse_past(limits.MAX_AGENTS, len(agents), "agents on one question", _REMEDY)
    length = sum(len(candidate.text) for candidate in candidates)
    refuse_past(limits.MAX_QUESTION_CHARACTERS, length, "characters on one question", _REMEDY)
    return [_cleaned(candidate).text for candidate in candidates]


def _cleaned(candidate: Candidate) -> Cleaned:
    try:
        return clean_reply(candidate.text, candidate.cut_off)
    except CredaxError as error:
        raise CredaxError(f"agent {candidate.agent!r}: {error}") from None


@dataclass
class _MergedClaim:
    """A claim as it was first stated, the replies that make it, and the claims against it."""

    statement: StatedClaim
    makers: list[ParsedReply] = field(default_factory=list)
    rivals: list["_MergedClaim"] = field(default_factory=list)


class _Merger:
    """Takes the statements of one reply after another, and grows the claims and edges."""

    def __init__(self, replies: Sequence[ParsedReply]) -> None:
        self.nodes: list[_MergedClaim] = []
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
        self.nodes.append(_MergedClaim(statement))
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


class _AgentText:
    """All that one agent wrote on a question. Each of its replies has an equal say."""

    def __init__(self, replies: Sequence[ParsedReply]) -> None:
        self._count = len(replies)
        self._answers = _counts([reply.answer] for reply in replies if reply.answer is not None)
        self._results = _counts(reply.results for reply in replies)
        self._numbers = _counts(reply.numbers for reply in replies)
        self._words = _counts(reply.words for reply in replies)
        self._mean_results = sum(self._results.values()) / self._count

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

    def _held(self, counts: dict[object, int], items: Collection[object]) -> float:
        """How many of the items a reply of this agent holds on average."""
        return sum(counts.get(item, 0) for item in items) / self._count


def _counts(groups: Iterable[Iterable[object]]) -> dict[object, int]:
    """In how many groups each item stands. A `Counter` takes longer to make than to fill."""
    counts: dict[object, int] = {}
    for item in chain.from_iterable(groups):
        counts[item] = counts.get(item, 0) + 1
    return counts


def _claim(node: _MergedClaim, agents: dict[str, _AgentText]) -> Claim:
    statement = node.statement
    deniers = {reply for rival in node.rivals for reply in rival.makers}.difference(node.makers)
    made = Counter(reply.candidate.agent for reply in node.makers)
    denied = Counter(reply.candidate.agent for reply in deniers)
    return Claim(
        text=node.makers[0].text[statement.start : statement.end],
        arithmetic=statement.arithmetic,
        agreement={
            name: agents[name].on_claim(statement, made[name], denied[name]) for name in agents
        },
        features=claim_features(statement, node.makers),
    )


def _conflict(reply: ParsedReply, statement: StatedClaim, node: _MergedClaim) -> bool:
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
