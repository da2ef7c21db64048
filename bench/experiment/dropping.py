"""Ends a screen's experiment as soon as the idea is clearly behind. It reads validation scores alone."""

import math
import statistics
from collections.abc import Mapping, Sequence

from bench.core import catalog
from bench.core.errors import Dropped
from bench.core.text import number
from bench.experiment.arm import ArmSpec, try_lanes
from bench.experiment.context import RunContext
from bench.experiment.tuning.per_seed import end_of, first_round
from bench.experiment.tuning.search import Trial, ranked
from bench.stats.gain import gains

LOOKS = (2, 4, 8)  # after this many seeds
DEVIATIONS = 2.0


def drop_if_behind(context: RunContext, baseline: ArmSpec, idea: ArmSpec) -> None:
    """Trains the first round of `fast` a few seeds at a time. An idea that stays finds those lanes stored.

    Raises:
        Dropped: The idea is clearly behind.
    """
    plan, higher_is_better = context.plan, context.higher_is_better
    budget = (
        plan.protocol.trials
        if plan.protocol.tunes_each_seed
        else catalog.preset("protocol", "fast")["trials"]
    )

    def tried(spec: ArmSpec, seeds: Sequence[int]) -> dict[int, list[Trial]]:
        wanted = [(setting, seed) for seed in seeds for setting in first_round(spec.space, seed, budget)]
        context.log.expect(len(wanted) * plan.budget.steps)
        trials, _ = try_lanes(context, spec, wanted, "first look")
        return {seed: [trial for trial in trials if seed in trial.seeds] for seed in seeds}

    theirs, ours = tried(baseline, plan.seeds[: LOOKS[-1]]), dict[int, list[Trial]]()
    for count in (count for count in LOOKS if count <= len(plan.seeds)):
        ours |= tried(idea, plan.seeds[len(ours) : count])
        if is_clearly_behind(theirs, ours, higher_is_better):
            own, other = (
                number(statistics.median(_best(arm[seed], higher_is_better) for seed in ours))
                for arm in (ours, theirs)
            )
            raise Dropped(
                f"It was clearly behind on each of {count} seeds, after a first round of tuning: a median "
                f"validation {plan.track.metric.name} of {own} against {other}. That is no verdict."
            )


def is_clearly_behind(
    baseline: Mapping[int, Sequence[Trial]], idea: Mapping[int, Sequence[Trial]], higher_is_better: bool
) -> bool:
    """On every seed so far, and on average by more than the baseline's own seeds differ from each other.

    An idea that does best at one end of the range on every seed may only need other rates, and stays.
    """
    theirs = {seed: _best(trials, higher_is_better) for seed, trials in baseline.items()}
    ours = {seed: _best(trials, higher_is_better) for seed, trials in idea.items()}
    ends = {end_of(trials, higher_is_better) if len(trials) > 1 else 0 for trials in idea.values()}
    if ends in ({-1}, {1}) or not all(map(math.isfinite, [*theirs.values(), *ours.values()])):
        return False
    scores = list(theirs.values())
    spread = statistics.stdev(gains([statistics.median(scores)] * len(scores), scores, higher_is_better))
    leads = gains([theirs[seed] for seed in ours], list(ours.values()), higher_is_better)
    return bool(leads.max() < 0 and leads.mean() < -DEVIATIONS * spread * math.sqrt(2 / len(leads)))


def _best(trials: Sequence[Trial], higher_is_better: bool) -> float:
    return ranked(trials, higher_is_better)[0].mean
