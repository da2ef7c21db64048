"""Faults of method that the kit's own reports never have, but an edited or foreign report may."""

import math
import re
from collections.abc import Iterator

from bench.core.text import number
from bench.core.verdict import BETTER, WORSE
from bench.core.warning import ResultWarning
from bench.report.arms import ArmRecord
from bench.report.record import RunRecord
from bench.stats.comparison import Comparison

_PARAMETERS_IN_PROSE = re.compile(
    r"(?<![\w.,])(\d{1,3}(?:,\d{3}){1,4}|\d{1,15}) (?:trainable )?param(?:eter)?s\b"
)


def of_tuning(record: RunRecord) -> Iterator[ResultWarning]:
    baseline, idea, protocol = record.baseline, record.idea, record.protocol
    for role, arm in _main_arms(record):
        if not arm.sweep:
            message = f"No trials of the {role} are recorded, so its tuning cannot be checked."
            yield ResultWarning("unsupported", message)
        yield from _selection_on_test(role, arm, record.higher_is_better)
    # Trials past an end of the range only find where the range should have been.
    theirs, ours = (sum(trial.stage != "moved range" for trial in arm.sweep) for arm in (baseline, idea))
    if 0 < theirs < ours:
        counts = f"{ours} trials and the baseline {theirs}"
        yield ResultWarning("unsupported", f"The idea had {counts}, so tuning alone may favour the idea.")
    if shared := [seed for seed in protocol.tuning_seeds if seed in protocol.seeds]:
        yield ResultWarning(
            "selection_on_test",
            f"Seeds {shared} were used both to tune and to evaluate.",
            undermines_win=True,
        )


def of_version_1_signature(record: RunRecord) -> Iterator[ResultWarning]:
    if record.is_version_1 and record.mechanism_signature.confirmed:
        if not _mentions(record, "toleran|threshold|bound"):
            yield ResultWarning("unsupported", "The mechanism is `confirmed` against no stated tolerance.")
        if not _mentions(record, "baseline"):
            message = "The signature was not measured on the baseline, which might pass it too."
            yield ResultWarning("signature_not_specific", message, undermines_win=True)


def with_parameters(arm: ArmRecord, sentence: str) -> ArmRecord:
    """The arm with its parameter count, which a version 1 report gives only in a sentence, if at all."""
    counts = set(_PARAMETERS_IN_PROSE.findall(sentence))
    return (
        arm.replace(params=int(counts.pop().replace(",", "")))
        if arm.params is None and len(counts) == 1
        else arm
    )


def of_evidence(record: RunRecord, comparison: Comparison) -> Iterator[ResultWarning]:
    stated = record.comparison
    if not (record.baseline.per_seed and record.idea.per_seed):
        message = "The arms' per-seed scores are missing, so the test rests on the stated differences."
        yield ResultWarning("unsupported", message)
    if stated.mde and comparison.mde80 and stated.mde80 is None:
        message = (
            f"The stated mde, {number(stated.mde)}, is found only about half the time. "
            f"With 80% power these seeds find {number(comparison.mde80)}."
        )
        yield ResultWarning("underpowered", message)
    is_sized = bool(record.baseline.seconds and record.idea.seconds) or any(
        record.baseline.cost(measure) and record.idea.cost(measure) for measure in ("params", "flops")
    )
    if comparison.verdict in (BETTER, WORSE) and not is_sized:
        yield ResultWarning(
            "unsupported", "The arms' sizes are not recorded, so cost may explain the result."
        )


def _main_arms(record: RunRecord) -> list[tuple[str, ArmRecord]]:
    return [("baseline", record.baseline), ("idea", record.idea)]


def _selection_on_test(role: str, arm: ArmRecord, higher_is_better: bool) -> Iterator[ResultWarning]:
    """Warns of tuning on test data. Where a trial does not name its split, its mean may reveal it."""
    best, scores = arm.best_trial(higher_is_better), arm.per_seed
    if best and best.split == "test":
        yield ResultWarning(
            "selection_on_test", f"The {role}'s setting was chosen by its test scores.", undermines_win=True
        )
    if best is None or best.mean is None or best.split or len(set(scores)) < 2:
        return
    for count in range(len(scores), 1, -1):
        # Training the same seeds again moves a float32 score in its sixth digit.
        if math.isclose(best.mean, sum(scores[:count]) / count, rel_tol=1e-5):
            which = f"all {count}" if count == len(scores) else f"the first {count}"
            message = (
                f"The {role}'s setting was chosen on test data: its winning sweep mean, "
                f"{best.mean:.5g}, is the mean of {which} reported test scores."
            )
            yield ResultWarning("selection_on_test", message, undermines_win=True)
            return


def _mentions(record: RunRecord, pattern: str) -> bool:
    """Whether the name of any measurement in a version 1 signature matches the pattern."""
    measurements = record.mechanism_signature.extras
    nested = [key for value in measurements.values() if isinstance(value, dict) for key in value]
    return any(re.search(pattern, key, re.IGNORECASE) for key in (*measurements, *nested))
