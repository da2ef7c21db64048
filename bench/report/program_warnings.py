"""Reasons to distrust a result whose arms are the user's own programs."""

from collections import defaultdict
from collections.abc import Iterator

from bench.core.direction import direction_of
from bench.core.record import canonical
from bench.core.text import counted, number
from bench.core.warning import ResultWarning
from bench.report.arms import ArmRecord
from bench.report.provenance import External
from bench.report.record import RunRecord
from bench.training.external.metrics import Metric

SLOWER = 1.5  # times the baseline's wall time, which is far noisier than a count of FLOPs
NOTICEABLE_SECONDS = 0.02


def about_programs(record: RunRecord) -> Iterator[ResultWarning]:
    if external := record.provenance.external:
        yield from _about_request(record, external)
        for role, arm in record.arms.items():
            yield from _about_arm(record, role, arm)
        yield from _about_last_values(record)
        yield from _about_pair(record)


def _about_request(record: RunRecord, external: External) -> Iterator[ResultWarning]:
    has_choice = record.protocol.trials > 1
    score = Metric.parse(record.metric).name
    if Metric.parse(external.select).name == score:
        harm = (
            "Taking the best of several runs favours the noisier arm"
            if has_choice
            else "Choosing among ideas by it overfits"
        )
        message = f"Selection and scoring share one metric, {record.metric}. {harm}. Score on held-out data."
        yield ResultWarning("selection_on_test", message, undermines_win=has_choice)
    if direction_of(score) not in (None, record.higher_is_better):
        message = (
            f"{record.metric} was taken as: {record.metric_direction}. Its name suggests the opposite, which "
            "would reverse both the tuning and the verdict. Run it again."
        )
        yield ResultWarning("wrong_direction", message, undermines_win=True)


def _about_arm(record: RunRecord, role: str, arm: ArmRecord) -> Iterator[ResultWarning]:
    if (runs := arm.runs) is None:
        return
    if runs.ignores_seed:
        harm = " The seeds repeat one pair of runs, so no verdict is given." * record.repeats_one_pair
        message = f"{arm.name} ignores the seed: at one setting it gives equal scores on all seeds.{harm}"
        message += " Seed its generators with {seed}."
        yield ResultWarning("seed_ignored", message, undermines_win=True)
    if _ignores_rate(arm):
        message = f"{arm.name} ignores the learning rate: each seed gives equal scores at all rates."
        yield ResultWarning("rate_ignored", f"{message} Check that it reads {{lr}}.", undermines_win=True)
    if runs.crashed or runs.timed_out:
        counts = {"crashed": runs.crashed, "timed out": runs.timed_out}
        how = " and ".join(f"{count} {word}" for word, count in counts.items() if count)
        message = (
            f"Of {counted(runs.count, 'run')} of {arm.name}, {how}. They count as diverged, and the end of "
            "their output is in bench_run.log."
        )
        # A crash at some rates is divergence. A timeout or a lost seed may not be the model's fault.
        yield ResultWarning(
            "failed_runs", message, role == "baseline" and bool(runs.timed_out or arm.diverged)
        )


def _about_last_values(record: RunRecord) -> Iterator[ResultWarning]:
    rules = {
        name: rule for arm in record.arms.values() if arm.runs for name, rule in arm.runs.unsettled.items()
    }
    for name, rule in rules.items():
        how, case = (
            ("noisy", "For the mean of the last values")
            if rule.startswith("mean")
            else ("far from its best", "If the program keeps its best checkpoint")
        )
        message = (
            f"The last value of {name} counts, but it is {how}. {case}, give {rule + name!r} in its place."
        )
        yield ResultWarning("last_value", message)


def _ignores_rate(arm: ArmRecord) -> bool:
    groups = defaultdict[str, dict[float | None, float | None]](dict)
    for trial in arm.sweep:
        if trial.mean is not None:
            groups[canonical([trial.seeds, {**trial.cfg, "lr": None}])][trial.lr] = trial.mean
    several = [scores for scores in groups.values() if len(scores) > 1]
    return bool(several) and all(len(set(scores.values())) == 1 for scores in several)


def _about_pair(record: RunRecord) -> Iterator[ResultWarning]:
    baseline, idea, external = record.baseline, record.idea, record.provenance.external
    is_tied = bool(idea.per_seed) and idea.per_seed == baseline.per_seed and len(idea.diverged) < idea.n
    if is_tied or (external and external.kind == "command" and idea.program_hash == baseline.program_hash):
        message = (
            "The arms are the same program, as far as their scores tell: these are equal on every seed. "
            "Check that the change is in the code that runs."
        )
        yield ResultWarning("same_program", message, undermines_win=True)
    ours, theirs = idea.seconds, baseline.seconds
    if ours and theirs and ours > max(SLOWER * theirs, theirs + NOTICEABLE_SECONDS):
        message = (
            f"{idea.name} takes {number(ours / theirs)} times as long: {number(ours)} s a run, against "
            f"{number(theirs)} s. Given that time, the baseline might do as well: train it as long."
        )
        yield ResultWarning("cost_mismatch", message, undermines_win=True)
