"""Keeping labels in a run's folder, fitting to them, and deciding again with no model call."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import TYPE_CHECKING

from credax.errors import CredaxError, notify
from credax.plumbing.files import replace_file
from credax.plumbing.printing import counted
from credax.plumbing.progress import Progress
from credax.runs import chain
from credax.runs.arguments import BATCH_WITHOUT_MODELS
from credax.runs.given import Read, of_run
from credax.runs.review.sheets import Labels, read_labels
from credax.runs.stages.choose import choose_as_before
from credax.runs.store import schema
from credax.runs.store.jsonl import digest, encode
from credax.selection import Calibration, Decision, Options
from credax.selection.calibration.fit import MIN_LABELS_FOR_RISK, check_request, decide_held_out

if TYPE_CHECKING:
    from credax.runs.result import Run

HELD_OUT = "held_out"
"""The note on a labelled question's decision, which comes from a fit that did not see its label."""

_IDS_NAMED = 5

Verdicts = dict[str, tuple[str | None, bool]]
"""By id, the pick and whether it goes to review."""


@dataclass(frozen=True)
class Changes:
    """What `Run.label` did.

    Attributes:
        new: Labels for questions that had none. `replaced` ones contradict an earlier label.
        skipped: Rows that could not be read, each of which got a notice.
        corrected: How many of the labels just given differ from the pick that the run had.
        picks_changed: Unlabelled questions with another pick. Likewise for the last two.
    """

    new: int
    replaced: int
    skipped: int
    corrected: int
    picks_changed: int
    now_accepted: int
    now_in_review: int

    def __str__(self) -> str:
        return (
            f"Labels     {self.new:,} new, {self.replaced:,} replaced, {self.skipped:,} skipped; "
            f"{self.corrected:,} of them correct a pick\n"
            f"Changed    {counted(self.picks_changed, 'other pick')}; {self.now_accepted:,} newly "
            f"accepted, {self.now_in_review:,} newly sent to review"
        )


def label(
    run: "Run", labels: Labels | None = None, *, risk: float | None = None, progress: bool = True
) -> Changes:
    """Keep labels in the folder, fit to all that it has, and decide again. No model is called.

    Args:
        labels: A dict from id to gold; or files, dicts or a DataFrame with `id` and `gold`.
            A gold of "?" means that nobody could tell. None fits the kept labels again.
        risk: Accept only picks of which, with 90% confidence, at most this share is wrong.
            Later fits keep it, until 0 withdraws it.
        progress: Show progress on standard error.
    """
    with run.folder.writing():
        run.reload()
        given, skipped = ([], 0) if labels is None else read_labels(labels, run)
        if not given and (labels is not None or not run.sample.labels):
            cause = f"all {skipped:,} were skipped" if skipped else "no row has a `gold`"
            raise CredaxError(f"there is no label to keep: {cause}")
        before = verdicts(run)
        new, replaced = _keep(run, given)

        if risk is None:
            risk = run.manifest.fit.risk if run.manifest.fit else None
        elif risk:
            _check_risk(run, risk)
        refit(run, risk or None, progress)

    after = verdicts(run)
    others = [(before[id], after[id]) for id in before if id not in run.sample.labelled]
    answered = run.sample.labelled & {each.id for each in given}
    return Changes(
        new=new,
        replaced=replaced,
        skipped=skipped,
        corrected=sum(not run.question(id).is_right(before[id][0]) for id in answered),
        picks_changed=sum(old != now for (old, _), (now, _) in others),
        now_accepted=sum(old and not now for (_, old), (_, now) in others),
        now_in_review=sum(now and not old for (_, old), (_, now) in others),
    )


def follow_up(run: "Run", before: Verdicts, progress: bool) -> None:
    """After a `run` command: bring the fit to the labels up to date, and count what changed."""
    fit = run.manifest.fit
    if run.sample.labels and not (fit and fit.key == _fit_key(run)):
        try:
            refit(run, fit.risk if fit else None, progress)
        except CredaxError as error:
            notify(f"the labels were not fitted: {error}")
    after = verdicts(run) if before else {}
    changed = sum(after.get(id) != verdict for id, verdict in before.items())
    if changed or len(before) < len(after):
        run.manifest.earlier, run.manifest.changed = len(before), changed
        run.folder.write_manifest(run.manifest)


def verdicts(run: "Run") -> Verdicts:
    return {decision.id: (decision.answer, decision.review) for decision in run}


def _keep(run: "Run", given: Sequence[schema.Label]) -> tuple[int, int]:
    """Store labels, the last for each question, and count the new and the replaced ones."""
    kept, replaced = run.folder.read_labels(), []
    count = len(kept)
    for each in given:
        # A gold that came with the input is overruled as an earlier label is.
        earlier = kept.get(each.id) or (run.question(each.id) if each.gold else each)
        if earlier.gold not in (None, each.gold, *each.aliases):
            replaced.append(each.id)
        kept[each.id] = each
    run.folder.write_labels(kept.values())
    run.reload()
    _name("a new label replaces an earlier one for", replaced)
    _name("nobody could tell the answer to", [each.id for each in given if each.gold is None])
    labelled = (run.question(each.id) for each in given if each.gold)
    strange = [q.id for q in labelled if q.classes and q.kind != "set" and q.gold not in q.classes]
    _name("check the spelling: no agent ever gave the class that labels", strange)
    return len(kept) - count, len(replaced)


def _name(words: str, ids: Sequence[str]) -> None:
    if ids:
        named = ", ".join(ids[:_IDS_NAMED]) + (", ..." if len(ids) > _IDS_NAMED else "")
        notify(f"{words} {counted(len(ids), 'question')}: {named}")


def voids_a_risk(options: Options) -> bool:
    """Whether a run accepts other picks than those that a risk was tested on."""
    overrides = options.beta, options.min_confidence, options.max_width
    return any(value is not None for value in overrides) or options.semantics == "pairwise"


def _check_risk(run: "Run", risk: float) -> None:
    check_request(risk, seed=0)
    if voids_a_risk(run.options):
        raise CredaxError(
            "a risk sets β and the thresholds itself: repeat the run's command without "
            "--min-confidence, --max-width, --beta or --semantics. The labels are kept"
        )
    if (count := len(run.sample.checked & run.sample.labelled)) < MIN_LABELS_FOR_RISK:
        raise CredaxError(
            f"a risk needs {MIN_LABELS_FOR_RISK} labels that follow the run's random order, and "
            f"there are {count}. The labels are kept. `credax label DIR` fits them without a risk, "
            "and --next writes a sheet of the next questions to label"
        )


def _fit_key(run: "Run") -> str:
    """A digest of all that a fit to the folder's labels depends on."""
    labels = [each.model_dump() for each in run.folder.read_labels().values()]
    return digest([run.manifest.basis, labels])


def refit(run: "Run", risk: float | None, progress: bool) -> None:
    """Fit to the folder's labels, and replace its decisions. The caller holds the folder."""
    if run.options.semantics == "pairwise":
        notify("the labels are kept and counted, but a fit needs --semantics noisy-or")
        return
    sample, manifest, start = run.sample, run.manifest, _start(run)
    # A gold that came with the input is left for `eval`.
    labelled = {id: run.question(id) for id in sample.labelled}
    read = Read.of(of_run(run, labelled, sample.checked.__contains__), start, run.options)
    description = f"{counted(len(labelled), 'label')} of {run.path.name}"
    calibration = read.fit(start, run.options, progress, risk=risk, description=description)
    held_out = {
        decision.id: replace(decision, notes=(*decision.notes, HELD_OUT))
        for decision in decide_held_out(read.labelled, start, run.options, calibration)
    }
    fit = schema.Fit(
        key=_fit_key(run),
        risk=risk,
        checked=list(sample.check.ids),
        covered=sample.check.covered,
        calibration=calibration.to_json(),
        held_out={id: decision.to_json() for id, decision in held_out.items()},
    )
    decisions = _decided_again(run, calibration, held_out, progress)
    # The decisions go first: after a kill between the two, the old key has the fit done again.
    replace_file(run.folder.decisions, (encode(decision.to_json()) for decision in decisions))
    run.folder.write_manifest(
        manifest.model_copy(update={"fit": fit, "reading_rules": schema.READING_RULES})
    )
    run.reload()

    if manifest.judge:
        notify(
            "the chooser's picks stand where the new bounds still offer them; repeat the run's "
            "command to ask it about the rest"
        )
    if risk and sample.check.covered < len(run):
        notify(
            f"the {risk:.1%} risk was tested on the first {sample.check.covered:,} questions. It "
            "holds for the later ones only if they are alike; `credax label --next` checks them"
        )


def _start(run: "Run") -> Calibration:
    """The run's own calibration, unless it is an earlier release's default or saw the labels."""
    manifest = run.manifest
    own = Calibration.from_json(manifest.calibration)
    if manifest.learnt:
        own = replace(own, survey=None)
    is_outdated = manifest.keeps_calibration or (own.learns and not manifest.basis)
    has_seen = any(own.has_seen(run.question(id).question) for id in run.sample.labelled)
    return Calibration.default(manifest.panel) if is_outdated or has_seen else own


def _decided_again(
    run: "Run", calibration: Calibration, held_out: Mapping[str, Decision], shown: bool
) -> Iterator[Decision]:
    """Each question's new decision. What failed before stays failed, as no model is asked."""
    stored, applied = zip(run.cases(), run, strict=True), run.options.applied_to(calibration)
    with Progress("Deciding", len(run), shown) as progress:
        while batch := list(islice(stored, BATCH_WITHOUT_MODELS)):
            cases = [case for case, old in batch if old.status != "error"]
            found = chain.decisions(cases, calibration, run.options)
            for case, old in batch:
                new = held_out.get(old.id) or found.get(old.id)
                if new and old.judge and (settings := run.manifest.judge):
                    question, chose = run.question(old.id), old.judge["chose"]
                    new = choose_as_before(question, case.graph, new, chose, settings, applied)
                yield new.with_errors(old.errors) if new else old
            progress.advance(len(batch))
