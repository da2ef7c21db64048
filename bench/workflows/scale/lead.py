"""Whether one arm's lead grows, holds or fades from the smallest size to the largest."""

from collections.abc import Sequence

import numpy as np

from bench.core.verdict import BETTER, WORSE
from bench.stats.gain import gains_with_luck
from bench.stats.luck import SeedValues
from bench.workflows.scale.record import ROLES, Lead, Point
from bench.workflows.suite.judging import mean_gain

_LEADERS = {"helps": "idea", "harms": "baseline"}  # by verdict


def lead_of(points: Sequence[Point], higher_is_better: bool) -> Lead | None:
    """The change of the lead from the first scored point to the last, paired on their shared seeds."""
    scored = [(point, found) for point in points if (found := _gains(point, higher_is_better))]
    if len(scored) < 2:
        return None
    (first, early), (last, late) = scored[0], scored[-1]
    before, after = (_LEADERS.get(point.practical_verdict or "") for point in (first, last))
    leader = before or after
    sign, shared = -1 if leader == "baseline" else 1, range(min(len(early.per_seed), len(late.per_seed)))
    change = mean_gain((late.at(shared) - early.at(shared)).scaled(sign))
    if leader is None:
        trend = "none"
    elif change.verdict == WORSE or (after != leader and (change.gain or 0) < 0):
        trend = "fades"
    else:
        trend = (
            "grows" if change.verdict == BETTER or (before is None and (change.gain or 0) > 0) else "holds"
        )
    return Lead(
        trend=trend,
        leader=leader,
        values=(first.value, last.value),
        gains=(sign * early.mean, sign * late.mean),
        significant=(before is not None, after is not None),
        p_value=change.p_value,
    )


def _gains(point: Point, higher_is_better: bool) -> SeedValues | None:
    scores = (point.arms[role].score for role in ROLES)
    baseline, idea = (
        SeedValues.of(own.per_seed, own.jackknife) if own else SeedValues.of([]) for own in scores
    )
    is_sound = (
        0 < len(idea.per_seed) == len(baseline.per_seed)
        and np.isfinite([baseline.per_seed, idea.per_seed]).all()
    )
    return gains_with_luck(baseline, idea, higher_is_better) if is_sound else None
