"""Features that come from the panel and the course of a debate, and not from a reply's words."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from credax.claims.graph import Reading
from credax.selection.case import Case, are_verdicts, class_names
from credax.selection.evidence.habits import Habits
from credax.selection.evidence.survey import MIN_QUESTIONS, Survey

PANEL_TRAITS = (
    "panel_skill",
    "near_guessing",
    "panel_size",
    "unknown_panel",
    "unheard_agents",
    "unread",
    "guessing",
    "bare",
    "habits",
)
AGENT_TRAITS = ("skill", "behind_best", "standing", "spread")
REPLY_TRAITS = ("allies", "relative_length", "later_round", "changed_answer", "guess")
CANDIDATE_TRAITS = (*PANEL_TRAITS, *AGENT_TRAITS, *REPLY_TRAITS)
NONE_TRAITS = (*PANEL_TRAITS, "distinct_answers", "options_left", "best_lead", "standing", "spread")

TYPICAL_SIZE = 4
"""A panel of this size has the feature `panel_size` 0."""

GUESS_ODDS = 0.5
"""About the odds of an answer that only a worthless reply gives, and so of one that none does."""

# A panel of this skill has the feature 0, and so has one that was not surveyed.
_TYPICAL_SKILL = 0.8
# Below this skill, the replies that agree mostly do so by luck.
_POOR_SKILL = -0.5
# A reply with no more characters than this beside its answer shows no reasoning.
_BARE_LENGTH = 60

Columns = dict[str, Float[np.ndarray, " items"]]


class Heard(NamedTuple):
    """A question as a survey sees it.

    `counted` tells which readings are no copies. `habits` are those on the question's classes, and
    `classes` gives the class of each possible answer.
    """

    survey: Survey
    counted: list[bool]
    bare: bool
    options: int
    habits: Habits | None
    classes: Mapping[str, str]

    @classmethod
    def of(cls, case: Case, survey: Survey) -> "Heard":
        readings, answers = case.graph.readings, case.graph.answers
        bare = all(len(each.text) - len(each.answer or "") <= _BARE_LENGTH for each in readings)
        classes = class_names(case.choices, case.classes)
        if bare and not case.options:
            # A calibration knows the classes of a question that is decided alone.
            known = (each.classes for each in survey.habits if set(answers) <= set(each.classes))
            classes = class_names((), next(known, ()))
        options = case.options or len(classes) or 2 * are_verdicts(answers)
        if bare and not (options or survey.questions) and all(map(str.isalpha, answers)):
            # Nothing tells that these words are not classes, of which only one was left unsaid.
            options = len(answers) + 1
        habits = survey.habits_on.get(frozenset(classes.values())) if survey.habits else None
        return cls(survey, survey.counted(readings), bare, options, habits, classes)

    @property
    def ceiling_options(self) -> int:
        """Habits can take shared errors for skill, so they get the ceiling of two options."""
        return 2 if self.habits and self.habits.strength else self.options


class Replies:
    """The readings of many questions, one after another, with an array for each property.

    `voice` numbers the agents of each question, with a copy as its original. `answer` numbers the
    `outcomes` of all the questions: each one's answers, and then its "none of these".
    """

    def __init__(self, cases: Sequence[Case], heard: Sequence[Heard]) -> None:
        self.heard, self.outcomes = heard, np.array([len(c.graph.answers) + 1 for c in cases])
        self.readings: list[Reading] = []
        self.names: list[str] = []
        answers = []
        for case, own, first in zip(
            cases, heard, self.outcomes.cumsum() - self.outcomes, strict=True
        ):
            number: dict[str | None, int] = {
                answer: first + at for at, answer in enumerate(case.graph.answers)
            }
            self.readings += case.graph.readings
            self.names += [own.survey.originals.get(r.agent, r.agent) for r in case.graph.readings]
            answers += [number.get(reading.answer, -1) for reading in case.graph.readings]
        self.answer = np.array(answers)
        self.question = np.repeat(np.arange(len(cases)), [len(own.counted) for own in heard])
        self.counted = np.array([counts for own in heard for counts in own.counted])
        self.votes = self.counted & (self.answer >= 0)
        self.voice = _numbered(self.question, np.unique(self.names, return_inverse=True)[1])
        self.round = np.array([reading.round for reading in self.readings])
        starts = self.question.searchsorted(np.arange(len(cases)))
        self.is_later = self.round > np.minimum.reduceat(self.round, starts)[self.question]
        self.share_of_vote = self.once(self.voice, self.votes & ~self.is_later)

    def total(self, values: np.ndarray) -> Float[np.ndarray, " questions"]:
        """Sums over each question's replies that count."""
        return np.bincount(self.question, values * self.counted)

    def among(self, group: np.ndarray, values: np.ndarray) -> Float[np.ndarray, " replies"]:
        """For each reply, the sum of `values` over the replies of its `group`."""
        return np.bincount(group, values)[group]

    def once(self, group: np.ndarray, which: np.ndarray) -> Float[np.ndarray, " replies"]:
        """Shares that sum to one over those replies of each `group` that `which` marks."""
        return which / np.maximum(self.among(group, which), 1)

    def feature(self, name: str) -> Float[np.ndarray, " replies"]:
        return np.array([reading.features.get(name, 0.0) for reading in self.readings])


def traits(replies: Replies) -> tuple[Columns, Columns, Float[np.ndarray, " questions"]]:
    """The candidates' traits; and the traits of "none of these", and its highest log-odds."""
    heard, question = replies.heard, replies.question
    surveys = {id(own.survey): own.survey for own in heard}
    summaries = {key: _summary(survey) for key, survey in surveys.items()}
    told = _columns([summaries[id(own.survey)] for own in heard])
    options = np.array([own.options for own in heard])
    panel = _panel_traits(replies, told, options)

    authors = zip(question.tolist(), replies.names, strict=True)
    agents = [heard[at].survey.traits(name) for at, name in authors]
    candidates = {name: values[question] for name, values in panel.items()}
    candidates |= _columns(agents) | _reply_traits(replies, panel["bare"][question])
    candidates["standing"] += told["allies"][question] * candidates["allies"]

    distinct = replies.outcomes - 1
    # Next to no option is left where all are among the answers, as one of them must be right.
    left = np.maximum(options - distinct, 0.01)
    none = panel | {
        "distinct_answers": np.log(distinct),
        "options_left": np.where(options > 1, np.log(left / np.maximum(options - 1, 1)), 0),
        "best_lead": told["best_lead"],
        "standing": told["none"] + told["distinct"] * np.log(distinct),
        "spread": told["spread"],
    }
    # However poor, a panel does as well as a guess.
    return candidates, none, np.where(options > 1, np.log(GUESS_ODDS * left), np.inf)


def _summary(survey: Survey) -> dict[str, float]:
    skills = list(survey.skills.values()) or [_TYPICAL_SKILL]
    return vars(survey.panel) | {
        "size": survey.panel.size or len(survey.skills),
        "skill": fmean(skills),
        "best_lead": max(skills) - fmean(skills),
        "questions": survey.questions if survey.skills else 0,
    }


def _panel_traits(replies: Replies, told: Columns, options: np.ndarray) -> Columns:
    asked = replies.total(replies.once(replies.voice, replies.counted))
    answering = replies.total(replies.once(replies.voice, replies.votes))
    unread = np.array([reading.source == "unread" for reading in replies.readings])
    return {
        "panel_skill": told["skill"] - _TYPICAL_SKILL,
        "near_guessing": np.maximum(_POOR_SKILL - told["skill"], 0),
        "panel_size": np.log(answering / TYPICAL_SIZE),
        "unknown_panel": MIN_QUESTIONS / (MIN_QUESTIONS + told["questions"]),
        "unheard_agents": np.maximum(told["size"] - asked, 0) / np.maximum(told["size"], 1),
        "unread": np.sqrt(replies.total(unread) / replies.total(replies.counted)),
        "guessing": np.where(options > 1, np.maximum(options, 1) ** -0.5, 0),
        "habits": np.array([own.habits.strength if own.habits else 0.0 for own in replies.heard]),
        "bare": np.array([own.bare for own in replies.heard], float),
    }


def _reply_traits(replies: Replies, bare: np.ndarray) -> Columns:
    """`same_answer` and `relative_steps` replace the claim graph's, which count the copies."""
    question, answered = replies.question, replies.answer >= 0
    count, all_count = replies.total(replies.counted)[question], np.bincount(question)[question]
    others = np.maximum(count - 1, 1)
    says = _numbered(replies.voice, replies.answer + 1)
    agents_behind = replies.among(replies.answer + 1, replies.once(says, replies.votes))

    length = replies.feature("length")
    above_mean = replies.feature("relative_steps") * (all_count - 1) / all_count
    above_mean += replies.among(question, above_mean * ~replies.counted) / count
    return {
        "same_answer": answered * (replies.among(replies.answer + 1, replies.votes) - 1) / others,
        "allies": np.log(np.maximum(agents_behind, 1)),
        "relative_length": (1 - bare) * (length - replies.total(length)[question] / count),
        "relative_steps": (1 - bare) * answered * above_mean * count / others,
        "later_round": replies.is_later,
        "changed_answer": replies.is_later & (replies.among(says, ~replies.is_later) == 0),
        "guess": np.array([reading.source == "guess" for reading in replies.readings]),
    }


def _columns(rows: Sequence[dict[str, float]]) -> Columns:
    return dict(zip(rows[0], np.array([list(row.values()) for row in rows], float).T, strict=True))


def _numbered(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """A number for each distinct pair."""
    return np.unique(first * (second.max() + 1) + second, return_inverse=True)[1]
