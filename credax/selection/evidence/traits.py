"""Features that come from the panel and the course of a debate, and not from a reply's words."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean

from credax.claims.graph import ClaimGraph, Reading
from credax.selection.evidence.survey import MIN_QUESTIONS, Survey

PANEL_TRAITS = (
    "panel_skill",
    "near_guessing",
    "panel_size",
    "unknown_panel",
    "unheard_agents",
    "guessing",
    "bare",
)
CANDIDATE_TRAITS = (
    *PANEL_TRAITS,
    "skill",
    "behind_best",
    "relative_length",
    "later_round",
    "changed_answer",
)
NONE_TRAITS = (*PANEL_TRAITS, "distinct_answers", "options_left", "best_lead")

# A panel of this skill and size has the features 0, and so has one that was not surveyed.
_TYPICAL_SKILL, _TYPICAL_SIZE = 0.8, 4
# Below this skill, the replies that agree mostly do so by luck.
_POOR_SKILL = -0.5
# A reply with no more characters than this beside its answer shows no reasoning.
_BARE_LENGTH = 60
# About the odds of an answer that only a worthless reply gives, and so of an option that none does.
_GUESS_ODDS = 0.5


def agent_traits(agent: str, survey: Survey | None) -> dict[str, float]:
    """How an agent compares with its panel. One that was not surveyed counts as average."""
    if survey is None or not survey.skills:
        return {}
    mean = fmean(survey.skills.values())
    skill = survey.skills.get(agent, mean)
    return {"skill": skill - mean, "behind_best": max(survey.skills.values()) - skill}


def traits(
    graph: ClaimGraph, features: Sequence[Mapping[str, float]], options: int, survey: Survey | None
) -> tuple[list[dict[str, float]], dict[str, float]]:
    """The candidates' `features` with their traits added, and the features of "none of these"."""
    panel = _panel_traits(graph, options, survey)
    by_agent = {agent: agent_traits(agent, survey) for agent in {r.agent for r in graph.readings}}
    mean_length = fmean([own.get("length", 0.0) for own in features])
    candidates = []
    for reading, own, turn in zip(graph.readings, features, _turns(graph.readings), strict=True):
        if panel["bare"]:
            # That an answer comes without reasoning says nothing where they all do.
            own = {"same_answer": own.get("same_answer", 0.0)}
        else:
            own = {**own, "relative_length": own.get("length", 0.0) - mean_length}
        candidates.append({**own, **panel, **by_agent[reading.agent], **turn})

    none = {**panel, "distinct_answers": math.log(len(graph.answers))}
    if options > 1:
        none["options_left"] = math.log(_options_left(graph, options) / (options - 1))
    if survey and survey.skills:
        none["best_lead"] = max(survey.skills.values()) - fmean(survey.skills.values())
    return candidates, none


def none_ceiling(graph: ClaimGraph, options: int) -> float:
    """The highest log-odds of "none of these". However poor, a panel does as well as a guess."""
    return math.log(_GUESS_ODDS * _options_left(graph, options)) if options > 1 else math.inf


def _options_left(graph: ClaimGraph, options: int) -> float:
    """Next to none where every option is among the answers, as one of them must be right."""
    return max(options - len(graph.answers), 0.01)


def _panel_traits(graph: ClaimGraph, options: int, survey: Survey | None) -> dict[str, float]:
    skills = survey.skills.values() if survey else ()
    surveyed = survey.questions if survey and skills else 0
    unheard = set(survey.skills if survey else ()) - {reading.agent for reading in graph.readings}
    answering = {reading.agent for reading in graph.readings if reading.answer is not None}
    return {
        "panel_skill": fmean(skills) - _TYPICAL_SKILL if skills else 0.0,
        "near_guessing": max(_POOR_SKILL - fmean(skills), 0.0) if skills else 0.0,
        "panel_size": math.log(len(answering) / _TYPICAL_SIZE),
        "unknown_panel": MIN_QUESTIONS / (MIN_QUESTIONS + surveyed),
        "unheard_agents": len(unheard) / len(skills) if skills else 0.0,
        "guessing": options**-0.5 if options > 1 else 0.0,
        "bare": all(len(r.text) - len(r.answer or "") <= _BARE_LENGTH for r in graph.readings),
    }


def _turns(readings: Sequence[Reading]) -> list[dict[str, float]]:
    """Whether each reply came after the first round, and left what its agent had said there."""
    first_round = min(reading.round for reading in readings)
    at_first = defaultdict(set)
    for reading in readings:
        if reading.round == first_round:
            at_first[reading.agent].add(reading.answer)
    return [
        {"later_round": 1.0, "changed_answer": reading.answer not in at_first[reading.agent]}
        if reading.round > first_round
        else {}
        for reading in readings
    ]
