"""From the replies to one question to its claim graph."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

from credax.answers import UNDECLARED, AnswerForm, Found
from credax.answers.comparing import read_together
from credax.answers.phrases.options import LetteredOptions, as_options
from credax.answers.replies.cleaning import Cleaned, clean_reply
from credax.claims.agreement import AgentText
from credax.claims.extraction import Extraction, extraction_prompts, read_extraction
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
    form: AnswerForm = UNDECLARED,
    generate: Callable[[list[str]], Sequence[str | None]] | None = None,
    extractions: Sequence[str | None] | None = None,
) -> ClaimGraph:
    """Read the candidates' answers and claims, merge the claims and relate them.

    Claims are found by rule, unless a model finds them: give `generate`, from a batch of prompts
    to as many texts, or give the `extractions` that it returned for `extraction_prompts`.
    """
    _check_size(candidates)
    if generate is not None:
        if extractions is not None:
            raise CredaxError("give either `generate` or `extractions`, not both")
        extractions = generate(extraction_prompts(question, choices, candidates))
    if extractions is not None and len(extractions) != len(candidates):
        raise CredaxError(
            f"{len(extractions)} extractions for {len(candidates)} candidates: "
            "give one for each, or None where the model failed"
        )
    givens = Givens.read(question, choices)
    cleaned = [_cleaned(candidate) for candidate in candidates]
    answers = _answers(givens.options, candidates, cleaned, form, question)
    texts = [reply.text for reply in cleaned]
    outputs = extractions or [None] * len(candidates)
    replies, found = _read_replies(givens, candidates, texts, answers, outputs)

    # Merging and the caps on edges favour what comes first, so the order is the graph's own.
    order = _merging_order(replies)
    replies = [replies[at] for at in order]
    merger = Merger([reply.candidate for reply in replies])
    mentions = [
        merger.add(index, reply.statements, extraction.edges if extraction else ())
        for index, (reply, extraction) in enumerate(
            zip(replies, (found[at] for at in order), strict=True)
        )
    ]
    by_agent = defaultdict(list)
    for reply in replies:
        by_agent[reply.candidate.agent].append(reply)
    agents = {
        agent: AgentText(by_agent[agent]) for agent in dict.fromkeys(c.agent for c in candidates)
    }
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
        fallbacks=0 if extractions is None else found.count(None),
    )


def _merging_order(replies: Sequence[ParsedReply]) -> list[int]:
    """The replies' positions by round, with the sound, the widely shared and the long first."""
    backing = Counter(answer for answer, _ in {(r.answer, r.text) for r in replies} if answer)

    def rank(at: int) -> tuple[int, bool, int, int, str, str]:
        reply = replies[at]
        fails = any(statement.arithmetic is False for statement in reply.statements)
        shared = backing[reply.answer or ""]
        return (
            reply.candidate.round,
            fails,
            -shared,
            -len(reply.text),
            reply.text,
            reply.candidate.agent,
        )

    return sorted(range(len(replies)), key=rank)


def candidate_answers(
    choices: Sequence[str] | None,
    candidates: Sequence[Candidate],
    form: AnswerForm = UNDECLARED,
    question: str = "",
) -> list[Found]:
    """Each candidate's answer as `build_graph` gives it, without the work of reading claims.

    Answers that are the same have one spelling. The `question` tells a free-text answer from the
    words around it, which only repeat the question.
    """
    cleaned = [_cleaned(candidate) for candidate in candidates]
    return _answers(as_options(choices), candidates, cleaned, form, question)


def reply_texts(candidates: Sequence[Candidate]) -> list[str]:
    """Each candidate's text as `build_graph` reads it, or its refusal of a question too large."""
    _check_size(candidates)
    return [_cleaned(candidate).text for candidate in candidates]


def _cleaned(candidate: Candidate) -> Cleaned:
    try:
        return clean_reply(candidate.text, candidate.cut_off)
    except CredaxError as error:
        raise CredaxError(f"agent {candidate.agent!r}: {error}") from None


def _answers(
    options: LetteredOptions | None,
    candidates: Sequence[Candidate],
    cleaned: Sequence[Cleaned],
    form: AnswerForm,
    question: str,
) -> list[Found]:
    replies = [
        reply if candidate.answer is NOT_GIVEN else candidate.answer
        for candidate, reply in zip(candidates, cleaned, strict=True)
    ]
    return read_together(replies, options, form, question)


def _read_replies(
    givens: Givens,
    candidates: Sequence[Candidate],
    texts: Sequence[str],
    answers: Sequence[Found],
    outputs: Sequence[str | None],
) -> tuple[list[ParsedReply], list[Extraction | None]]:
    replies, found, count = [], [], 0
    for candidate, text, answer, output in zip(candidates, texts, answers, outputs, strict=True):
        try:
            statements = read_statements(text, givens.numbers, givens.options is not None)
        except CredaxError as error:
            raise CredaxError(f"agent {candidate.agent!r}: {error}") from None
        failed = [(s.start, s.end) for s in statements if s.arithmetic is False]
        if extraction := read_extraction(output, text, required=failed):
            statements = statements_at(text, extraction.spans)
        count += len(statements)
        refuse_past(limits.MAX_QUESTION_CLAIMS, count, "claims on one question", _REMEDY)
        replies.append(ParsedReply.read(candidate, text, answer, statements))
        found.append(extraction)
    return replies, found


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
