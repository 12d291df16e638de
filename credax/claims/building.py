"""From the replies to one question to its claim graph."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from credax.answers import UNDECLARED, AnswerForm, Found, as_options
from credax.answers.comparing import compare
from credax.answers.replies.cleaning import Cleaned, clean_reply
from credax.claims.features import candidate_features, claim_features
from credax.claims.graph import NOT_GIVEN, Candidate, Claim, ClaimGraph, Reading
from credax.claims.merging import AgentText, MergedClaim, Merger
from credax.claims.statements import Givens, ParsedReply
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
    merger = Merger(replies)
    written = defaultdict(list)
    for reply in parsed:
        written[reply.candidate.agent].append(reply)
    agents = {agent: AgentText(own) for agent, own in written.items()}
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


def _claim(node: MergedClaim, agents: dict[str, AgentText]) -> Claim:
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
        features=claim_features(node),
    )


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
