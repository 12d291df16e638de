"""Claims and relations read by a model, one stored call for each candidate."""

from collections.abc import Mapping

from credax.claims import extraction_prompts
from credax.errors import CredaxError
from credax.inputs import Question
from credax.lm import Agent, Failure, Reply, Request, Sampling
from credax.runs.stages.together import together
from credax.runs.store.calls import Calls, StoredAgent
from credax.runs.store.journal import Journal
from credax.runs.store.jsonl import digest

SAMPLING = Sampling(temperature=0, top_p=1, max_tokens=1024)

Extractions = list[str | None]
"""The model's output for each candidate; None leaves that one to the rules."""


def extractor_key(agent: Agent) -> str:
    """Tells this agent's extractions from those that others made in the same folder."""
    return digest([agent.name, agent.identity.to_json()])


def extract_claims(
    questions: Mapping[int, Question], agent: Agent, calls: Calls
) -> dict[int, Extractions]:
    indexes, labels, requests = [], [], []
    key = extractor_key(agent)
    for index, question in questions.items():
        try:
            prompts = extraction_prompts(question.question, question.choices, question.candidates)
        except CredaxError:
            # Past a limit: building the graph will say which.
            continue
        for candidate, prompt in zip(question.candidates, prompts, strict=True):
            indexes.append(index)
            labels.append({"extractor": key, "text": digest(candidate.text)})
            requests.append(Request([{"role": "user", "content": prompt}]))
    stored = StoredAgent(agent, calls, indexes, "extraction", labels)
    [replies] = together([stored], lambda extractor: extractor.generate(requests, SAMPLING))
    found: dict[int, Extractions] = {}
    for i, reply in enumerate(replies):
        found.setdefault(indexes[i], []).append(reply.text if isinstance(reply, Reply) else None)
        if isinstance(reply, Failure) and reply.transient:
            stored.fail(i, "could not extract claims", reply)
    return found


def stored_extractions(journal: Journal, index: int, question: Question, key: str) -> Extractions:
    outputs = {
        entry["text"]: entry["result"].get("text")
        for entry in journal.entries(index, "extraction")
        if entry["extractor"] == key
    }
    return [outputs.get(digest(candidate.text)) for candidate in question.candidates]
