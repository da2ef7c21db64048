"""Stopping rules, which give the number of seeds for the next comparison or end the experiment."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from bench.core.verdict import NO_DIFFERENCE
from bench.stats.comparison import ALPHA, Comparison
from bench.stats.gain import gains


@dataclass(frozen=True)
class Look:
    """One test of the arms, on their first `seeds` seeds."""

    seeds: int
    threshold: float  # the largest significant p


class StoppingRule(Protocol):
    def next_look(self, alpha: float, so_far: Comparison | None) -> Look | None:
        """The look that follows `so_far`, which is None at the start. None makes `so_far` the result."""


@dataclass(frozen=True)
class FixedCount:
    """One look, on a number of seeds that is set beforehand."""

    seeds: int

    def next_look(self, alpha: float, so_far: Comparison | None) -> Look | None:
        return None if so_far else Look(self.seeds, alpha)


@dataclass(frozen=True)
class Looks:
    """Adds seeds until the arms differ, or are shown to lie within the margin.

    The thresholds sum to alpha, so false verdicts stay within it wherever the rule stops, and the
    intervals of all looks hold together at that level.
    """

    looks: tuple[Look, ...]  # at an alpha of 0.05

    def next_look(self, alpha: float, so_far: Comparison | None) -> Look | None:
        if so_far and (so_far.verdict != NO_DIFFERENCE or so_far.equivalent):
            return None
        later = (look for look in self.looks if look.seeds > (len(so_far.diffs) if so_far else 0))
        return next((Look(look.seeds, look.threshold * (alpha / ALPHA)) for look in later), None)


AUTO = Looks((Look(8, 0.008), Look(16, 0.017), Look(32, 0.025)))  # `seeds=auto`


@dataclass(frozen=True)
class Dropping:
    """The rule by which a screen gives up on an idea. It gives no verdict, so it spends no alpha."""

    counts: tuple[int, ...] = (2, 4, 8)  # the idea's seeds at each look
    deviations: float = 2.0

    def is_behind(self, baseline: Sequence[float], idea: Sequence[float], higher_is_better: bool) -> bool:
        """Whether the idea loses on each of its seeds so far, and by more than the baseline's seeds vary.

        The baseline may have scores for further seeds, after those of the idea.
        """
        if not all(map(math.isfinite, [*baseline, *idea])):
            return False
        typical = [statistics.median(baseline)] * len(baseline)
        spread = statistics.stdev(gains(typical, baseline, higher_is_better))
        leads = gains(baseline[: len(idea)], idea, higher_is_better)
        return bool(leads.max() < 0 and leads.mean() < -self.deviations * spread * math.sqrt(2 / len(leads)))
