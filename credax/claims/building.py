"""From the replies to one question to its claim graph."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from credax.answers import UNDECLARED, AnswerForm, Found
from credax.answers.comparing import read_together
from credax.answers.phrases.options import as_options
from credax.answers.replies.cleaning import Cleaned, clean_reply
from credax.claims.agreement import AgentText
from credax.claims.extraction import read_extraction
from credax.claims.features import candidate_features, claim_features
from credax.claims.graph import NOT_GIVEN, Candidate, Claim, ClaimGraph, Mention, Reading
from credax.claims.merging import Merger
from credax.claims.replies import Givens, ParsedReply
from credax.claims.statements import read_statements, statements_at
from credax.errors import CredaxError
from credax.plumbing import limits
from credax.plumbing.limits import refuse_past

_REMEDY = "use fewer agents, samples or rounds"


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
    givens = Givens.read(question, choices)
    outputs = [None] * len(candidates) if extractions is None else extractions
    parsed = _read_replies(givens, candidates, texts, answers, outputs)

    # Merging and the caps on edges favour what comes first, so the order is the graph's own.
    order = _merging_order(parsed)
    replies = [parsed[at] for at in order]
    merger = Merger([reply.candidate for reply in replies])
    mentions = [
        merger.add(index, reply.statements, reply.edges or ())
        for index, reply in enumerate(replies)
    ]
    agents = _by_agent(parsed)
    features = candidate_features(givens, replies)
    readings = {
        at: _reading(givens, reply, own, agents, own_features)
        for at, reply, own, own_features in zip(order, replies, mentions, features, strict=True)
    }
    return ClaimGraph(
        readings=tuple(readings[at] for at in range(len(candidates))),
        claims=_claims(replies, merger, agents),
        edges=merger.edges,
        answers=tuple(dict.fromkeys(each.answer for each in answers if each.answer is not None)),
        fallbacks=0 if extractions is None else sum(reply.edges is None for reply in replies),
    )


def _merging_order(replies: Sequence[ParsedReply]) -> list[int]:
    """The replies' positions by round, with the sound, the widely shared and the long first."""
    backing = Counter([answer for answer, _ in {(r.answer, r.text) for r in replies} if answer])

    def rank(at: int) -> tuple[object, ...]:
        reply, candidate = replies[at], replies[at].candidate
        fails = any(statement.arithmetic is False for statement in reply.statements)
        shared = backing[reply.answer or ""]
        return candidate.round, fails, -shared, -len(reply.text), reply.text, candidate.agent

    return sorted(range(len(replies)), key=rank)


def _by_agent(replies: Sequence[ParsedReply]) -> dict[str, AgentText]:
    written = defaultdict(list)
    for reply in replies:
        written[reply.candidate.agent].append(reply)
    return {agent: AgentText(own) for agent, own in written.items()}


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
    return read_together(answer_sources(candidates), as_options(choices), form, question)


def answer_sources(candidates: Sequence[Candidate]) -> list[Cleaned | str | None]:
    """What each candidate's answer is read from: the one that the user gave, or else its reply."""
    return [_cleaned(each) if each.answer is NOT_GIVEN else each.answer for each in candidates]


def reply_texts(candidates: Sequence[Candidate]) -> list[str]:
    """Each candidate's text as `build_graph` reads it, or its refusal of a question too large."""
    _check_size(candidates)
    return [_cleaned(candidate).text for candidate in candidates]


def _cleaned(candidate: Candidate) -> Cleaned:
    try:
        return clean_reply(candidate.text, candidate.cut_off)
    except CredaxError as error:
        raise CredaxError(f"agent {candidate.agent!r}: {error}") from None


def _read_replies(
    givens: Givens,
    candidates: Sequence[Candidate],
    texts: Sequence[str],
    answers: Sequence[Found],
    outputs: Sequence[str | None],
) -> list[ParsedReply]:
    replies, count = [], 0
    for candidate, text, answer, output in zip(candidates, texts, answers, outputs, strict=True):
        try:
            statements = read_statements(
                text, givens.numbers, givens.options is not None, givens.text
            )
        except CredaxError as error:
            raise CredaxError(f"agent {candidate.agent!r}: {error}") from None
        failed = [(s.start, s.end) for s in statements if s.arithmetic is False]
        if extraction := read_extraction(output, text, required=failed):
            statements = statements_at(text, extraction.spans, givens.text)
        count += len(statements)
        refuse_past(limits.MAX_QUESTION_CLAIMS, count, "claims on one question", _REMEDY)
        edges = extraction.edges if extraction else None
        replies.append(ParsedReply.read(candidate, text, answer, statements, edges))
    return replies


def _check_size(candidates: Sequence[Candidate]) -> None:
    refuse_past(limits.MAX_CANDIDATES, len(candidates), "candidates for one question", _REMEDY)
    agents = {candidate.agent for candidate in candidates}
    refuse_past(limits.MAX_AGENTS, len(agents), "agents on one question", _REMEDY)
    length = sum(len(candidate.text) for candidate in candidates)
    refuse_past(limits.MAX_QUESTION_CHARACTERS, length, "characters on one question", _REMEDY)


def _reading(
    givens: Givens,
    reply: ParsedReply,
    mentions: list[Mention],
    agents: dict[str, AgentText],
    features: dict[str, float],
) -> Reading:
    author = reply.candidate.agent
    first: dict[int, Mention] = {}
    for mention in mentions:
        first.setdefault(mention.claim, mention)
    agreement = {
        agent: texts.on_reply(givens, reply) for agent, texts in agents.items() if agent != author
    }
    return Reading(
        author,
        reply.candidate.round,
        reply.text,
        reply.answer,
        reply.source,
        tuple(first.values()),
        agreement,
        features,
    )


def _claims(
    replies: list[ParsedReply], merger: Merger, agents: dict[str, AgentText]
) -> tuple[Claim, ...]:
    deniers: dict[int, set[int]] = defaultdict(set)
    for source, target, relation in merger.edges:
        if relation == "contradict":
            deniers[source].update(merger.nodes[target].makers)
            deniers[target].update(merger.nodes[source].makers)
    claims = []
    for index, node in enumerate(merger.nodes):
        statement = node.statement
        made = Counter(replies[i].candidate.agent for i in node.makers)
        denied = Counter(replies[i].candidate.agent for i in deniers[index].difference(node.makers))
        agreement = {
            agent: texts.on_claim(statement, made[agent], denied[agent])
            for agent, texts in agents.items()
        }
        text = replies[node.makers[0]].text[statement.start : statement.end]
        features = claim_features(node, replies)
        claims.append(Claim(text, statement.arithmetic, agreement, features))
    return tuple(claims)
