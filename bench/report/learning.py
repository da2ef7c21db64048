"""Whether the arms have learnt the task, and whether it can still tell them apart."""

import math
import statistics
from collections.abc import Iterator

from bench.core.text import listed, number
from bench.core.verdict import BETTER, WORSE
from bench.core.warning import ResultWarning
from bench.report.arms import ArmRecord
from bench.report.record import DataRecord, RunRecord
from bench.report.terms import terms_of

WITH_HARD_SIZE = ("recall", "noisy_recall", "mqar", "parity")  # built-in tracks
CEILING = 0.999  # of an accuracy
# As fractions of the trivial predictor's score, the errors that float32 cannot tell from none.
FLOOR, SQUARED_FLOOR = 1e-6, 1e-10
_LONGER = "Train for longer."
_SQUARED = ("MSE", "standardized MSE", "R2")
ROUNDING = 1e-5  # relative; the order of summation alone moves a score this far
# References that never look at the input, besides each track's first.
_TRIVIAL = ("commonest", "unigram", "guess", "always_positive", "median")


def about_learning(record: RunRecord) -> Iterator[ResultWarning]:
    if (trivial := _trivial(record)) is None:
        return
    reference = f"the trivial predictor {trivial!r}, at {number(record.references[trivial])}"
    baseline, idea = (has_learnt(record, arm) for arm in (record.baseline, record.idea))
    if not (baseline or idea):
        message = f"Neither arm clearly beats {reference}, so neither has learnt the task. {_LONGER}"
        yield ResultWarning("no_learning", message, undermines_win=True)
    elif not (baseline and idea):
        arm = record.idea if baseline else record.baseline
        message = (
            f"{arm.name} has not learnt the task. Its {number(arm.mean)} does not clearly beat {reference}."
        )
        yield ResultWarning("no_learning", message + f" {_LONGER}" * (not idea), undermines_win=not idea)


def about_trivial_target(record: RunRecord) -> Iterator[ResultWarning]:
    judge, scores = record.judge, record.on_scores
    if judge and (name := _trivial(scores)) and not has_learnt(scores, ArmRecord(mean=judge.target)):
        message = (
            f"The target, {number(judge.target)}, is not clearly better than the trivial predictor {name!r}, "
            f"at {number(record.references[name])}, so reaching it shows no learning. Choose a harder one."
        )
        yield ResultWarning("no_learning", message, undermines_win=True)


def has_learnt(record: RunRecord, arm: ArmRecord) -> bool:
    """Whether an arm beats the trivial predictor by more than luck with the test examples could.

    With n examples, a model fitted to noise gains under 10 / n of a squared error, and under two standard
    errors of an accuracy.
    """
    name = _trivial(record)
    if name is None or (trivial := record.references[name]) is None or arm.mean is None:
        return True
    data = record.data or DataRecord()
    # Windows overlap by their horizon, and a large split is scored on a sample.
    counts = data.examples.get("test", 0) / max(data.horizon, 1), record.protocol.n_test
    examples = min(filter(None, counts), default=math.inf)
    examples *= len({seed % max(data.folds, 1) for seed in record.seeds}) or 1  # each fold has its own
    luck = min(10 / examples, 0.5) * (max(abs(trivial), 1) if record.higher_is_better else abs(trivial))
    if record.higher_is_better and 0 < trivial < 1:
        error = math.sqrt(trivial * (1 - trivial) / (examples * data.class_balance))
        luck = min(max(luck, 2 * error), (1 - trivial) / 2)
    sign = 1 if record.higher_is_better else -1
    # One bad seed can spoil a mean. The median does not share the reference's seeds, so it must lead further.
    median = statistics.median(list(filter(math.isfinite, arm.per_seed)) or [arm.mean])
    return sign * (arm.mean - trivial) > luck or sign * (median - trivial) > min(
        5 * luck, max(luck, abs(trivial) / 2)
    )


def about_saturation(record: RunRecord) -> Iterator[ResultWarning]:
    baseline, idea, name = record.baseline.mean, record.idea.mean, _trivial(record)
    if baseline is None or idea is None or record.judge:  # two arms that end alike may differ in cost
        return
    trivial, is_error = (record.references[name] or 0) if name else 0, not record.higher_is_better
    scores = f"{record.metric} of {number(baseline)} and {number(idea)}"
    if record.metric == "R2":  # 0.9999 is a tenth of the error of 0.999
        trivial, baseline, idea, is_error = 1 - trivial, 1 - baseline, 1 - idea, True
    floor = abs(trivial) * (SQUARED_FLOOR if record.metric in _SQUARED else FLOOR)
    if not is_error and CEILING <= min(baseline, idea) <= max(baseline, idea) <= 1:
        where = f"at the ceiling, with {record.metric} of {CEILING} or more"
    elif is_error and 0 <= min(baseline, idea) <= max(baseline, idea) < floor:
        where = f"at the rounding floor, with {scores}"
    elif record.comparison.verdict in (BETTER, WORSE) and math.isclose(baseline, idea, rel_tol=ROUNDING):
        yield ResultWarning(
            "saturated",
            "The arms differ only as much as rounding moves a score. Check that the idea has an effect.",
            undermines_win=True,
        )
        return
    else:
        return
    track, fewer = (
        record.provenance.config.track.to_dict(),
        f"protocol.n_train={max(record.protocol.n_train // 4, 1)}",
    )
    if terms_of(record).track is None:
        advice = "the task cannot tell them apart. Try less data, or a harder task."
    else:
        is_small = track.get("name") in WITH_HARD_SIZE and track.get("size", "small") == "small"
        harder = (
            "track.size=hard"
            if is_small
            else "a harder track, such as a larger track.length where it has one"
        )
        advice = f"the track cannot tell them apart. Try {harder}, or less data, as in {fewer}."
    message = f"Both arms are {where}, so {advice}"
    yield ResultWarning("saturated", message, undermines_win=True)


def about_references(record: RunRecord) -> Iterator[ResultWarning]:
    if (best := record.best_reference) is None or (score := record.references[best]) is None:
        return
    sign, arms = 1 if record.higher_is_better else -1, (record.baseline, record.idea)
    if beaten := [arm.name for arm in arms if arm.mean is not None and sign * score > sign * arm.mean]:
        message = f"The reference predictor {best!r}, at {number(score)}, beats {listed(beaten)}."
        yield ResultWarning("beaten_by_reference", message)


def _trivial(record: RunRecord) -> str | None:
    """The best of the references that learn nothing of the task."""
    names = [name for at, name in enumerate(record.references) if at == 0 or name in _TRIVIAL]
    return record.replace(references={name: record.references[name] for name in names}).best_reference
