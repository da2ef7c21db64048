"""Whether one arm's lead grows, holds or fades from the smallest size to the largest."""

import math
from collections.abc import Sequence

import numpy as np

from bench.core.verdict import BETTER, WORSE
from bench.stats.gain import gains
from bench.stats.signflip import Floats
from bench.workflows.scale.record import ROLES, Lead, Point
from bench.workflows.suite.judging import mean_gain

_LEADERS = {"helps": "idea", "harms": "baseline"}  # by verdict


def lead_of(points: Sequence[Point], higher_is_better: bool) -> Lead | None:
    """Between the first and the last point with scores. They share their seeds, so the change is paired."""
    scored = [(point, found) for point in points if (found := _gains(point, higher_is_better)).size]
    if len(scored) < 2:
        return None
    (first, early), (last, late) = scored[0], scored[-1]
    before, after = (_LEADERS.get(point.practical_verdict or "") for point in (first, last))
    leader = before or after
    sign, shared = -1 if leader == "baseline" else 1, min(len(early), len(late))
    change = mean_gain((sign * (late[:shared] - early[:shared])).tolist())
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
        gains=(sign * float(early.mean()), sign * float(late.mean())),
        significant=(before is not None, after is not None),
        p_value=change.p_value,
    )


def _gains(point: Point, higher_is_better: bool) -> Floats:
    baseline, idea = (score.per_seed if (score := point.arms[role].score) else [] for role in ROLES)
    is_sound = idea and len(idea) == len(baseline) and all(map(math.isfinite, baseline + idea))
    return gains(baseline, idea, higher_is_better) if is_sound else np.array([])
