"""From the replies to one question to its claim graph."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from credax.claims import limits
from credax.claims.agreement import Judge
from credax.claims.cleaning import clean_text
from credax.claims.features import candidate_features, claim_features
from credax.claims.graph import Candidate, Claim, ClaimGraph, Mention, Reading
from credax.claims.limits import refuse_past
from credax.claims.merging import Merger
from credax.claims.replies import Problem, Reply
from credax.claims.statements import read_statements


def build_graph(
    question: str, choices: Sequence[str] | None, candidates: Sequence[Candidate]
) -> ClaimGraph:
    """Read the candidates' answers and claims, merge the claims and relate them."""
    _check_size(candidates)
    problem = Problem.read(question, choices)
    merger = Merger(candidates)
    replies: list[Reply] = []
    mentions: list[list[Mention]] = []
    count = 0
    for index, candidate in enumerate(candidates):
        text = clean_text(candidate.text)
        statements = read_statements(text, problem.numbers, problem.options is not None)
        count += len(statements)
        refuse_past(
            limits.MAX_QUESTION_CLAIMS, count, "claims on one question", "use fewer replies"
        )
        replies.append(Reply.read(problem, candidate, text, statements))
        mentions.append(merger.add(index, statements))

    by_agent = defaultdict(list)
    for reply in replies:
        by_agent[reply.candidate.agent].append(reply)
    judges = {agent: Judge(own) for agent, own in by_agent.items()}
    readings = tuple(
        _reading(problem, reply, own, judges, features)
        for reply, own, features in zip(
            replies, mentions, candidate_features(problem, replies), strict=True
        )
    )
    answers = tuple(dict.fromkeys(reply.answer for reply in replies if reply.answer is not None))
    return ClaimGraph(readings, _claims(problem, replies, merger, judges), merger.edges, answers)


def _check_size(candidates: Sequence[Candidate]) -> None:
    remedy = "use fewer agents, samples or rounds"
    refuse_past(limits.MAX_CANDIDATES, len(candidates), "candidates for one question", remedy)
    agents = {candidate.agent for candidate in candidates}
    refuse_past(limits.MAX_AGENTS, len(agents), "agents on one question", remedy)
    length = sum(len(candidate.text) for candidate in candidates)
    refuse_past(limits.MAX_QUESTION_CHARACTERS, length, "characters on one question", remedy)


def _reading(
    problem: Problem,
    reply: Reply,
    mentions: list[Mention],
    judges: dict[str, Judge],
    features: dict[str, float],
) -> Reading:
    author = reply.candidate.agent
    first: dict[int, Mention] = {}
    for mention in mentions:
        first.setdefault(mention.claim, mention)
    agreement = {
        agent: judge.on_reply(problem, reply) for agent, judge in judges.items() if agent != author
    }
    return Reading(
        author,
        reply.candidate.round,
        reply.text,
        reply.answer,
        tuple(first.values()),
        agreement,
        features,
    )


def _claims(
    problem: Problem, replies: list[Reply], merger: Merger, judges: dict[str, Judge]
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
            agent: judge.on_claim(statement, made[agent], denied[agent])
            for agent, judge in judges.items()
        }
        text = replies[node.makers[0]].text[statement.start : statement.end]
        features = claim_features(problem, node, replies)
        claims.append(Claim(text, statement.arithmetic, agreement, features))
    return tuple(claims)
