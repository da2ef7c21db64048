"""Sampling noise ("luck") in a mean over seeds: from the seeds, and on fixed data from the test examples.

Seeds that are tested on the same examples share the noise of those examples, which no test across seeds can
see. A jackknife measures it: each seed is scored again without each block of examples. The covariance between
seeds then widens the seeds' exact interval, and the result must also hold over the blocks alone.
"""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from bench.core.record import Interval, Record, Score
from bench.stats import signflip
from bench.stats.power import t_quantile
from bench.stats.signflip import Floats

BLOCKS = 16  # the most blocks that a test split is cut into
_HALVINGS = 40


class Jackknife(Record):
    """An arm's test scores without each block of examples."""

    without_block: list[list[Score]] = []  # by seed: NaN for a block that it lacks, and none if it diverged
    variance_factor: Annotated[float, Field(ge=1, le=1e9)] = 1.0


Jackknives: TypeAlias = tuple[Jackknife | None, Jackknife | None]  # the other arm's, and then the idea's


def one_split_factor(tested: int, trained: int) -> float:
    """The `variance_factor` if all seeds train on the same examples, whose noise no test set shows.

    It assumes that a training example moves the result as much as a test example (Nadeau and Bengio, 2003).
    """
    return 1 + tested / trained


@dataclass(frozen=True, eq=False)
class SeedValues:
    """A value for each seed, such as a score or a difference, with its noise from the test examples."""

    per_seed: Floats
    # (seeds, BLOCKS): how far each block moves each value. A row's squares sum to its jackknife variance.
    influences: Floats | None = None
    blocks: int = 0  # the number measured; below 2, the noise from the examples is unknown

    @staticmethod
    def of(per_seed: ArrayLike, jackknife: Jackknife | None = None) -> "SeedValues":
        values, without_block = np.asarray(per_seed, float), jackknife.without_block if jackknife else []
        if not jackknife or len(without_block) != len(values) or not any(without_block):
            return SeedValues(values)
        influences, counts = np.full((len(values), BLOCKS), np.nan), []
        present = np.zeros(BLOCKS, bool)
        for at, row in enumerate(without_block):
            scores = np.asarray(row, float)[:BLOCKS]
            if len(scores):
                own = np.flatnonzero(np.isfinite(scores))
                counts.append(len(own))
                influences[at], present[own] = 0, True
                if len(own) > 1:
                    influences[at, own] = (scores[own].mean() - scores[own]) * math.sqrt(1 - 1 / len(own))
        influences *= math.sqrt(jackknife.variance_factor)
        return SeedValues(values, influences, int(present.sum()) if min(counts) > 1 else 0)

    def __sub__(self, other: "SeedValues") -> "SeedValues":
        """The paired difference. A seed that diverged has an imputed score, which no example affects."""
        if self.influences is None or other.influences is None:
            return SeedValues(self.per_seed - other.per_seed)
        influences = np.nan_to_num(self.influences - other.influences)
        return SeedValues(self.per_seed - other.per_seed, influences, min(self.blocks, other.blocks))

    def __add__(self, other: "SeedValues") -> "SeedValues":
        """The sum of differences, some perhaps on fixed data. Blocks of equal index may be dependent."""
        fixed = [(each.influences, each.blocks) for each in (self, other) if each.influences is not None]
        if not fixed:
            return SeedValues(self.per_seed + other.per_seed)
        influences, blocks = zip(*fixed, strict=True)
        return SeedValues(self.per_seed + other.per_seed, np.sum(influences, axis=0), min(blocks))

    def mapped(self, values: ArrayLike, slopes: ArrayLike) -> "SeedValues":
        """Applies a function to each value, given its results and its slopes (the delta method)."""
        influences = None if self.influences is None else self.influences * np.reshape(slopes, (-1, 1))
        return SeedValues(np.asarray(values, float), influences, self.blocks)

    def scaled(self, factor: float) -> "SeedValues":
        return self.mapped(self.per_seed * factor, factor)

    def at(self, rows: Sequence[int]) -> "SeedValues":
        influences = None if self.influences is None else self.influences[list(rows)]
        return SeedValues(self.per_seed[list(rows)], influences, self.blocks)

    @property
    def mean(self) -> float:
        return math.fsum(self.per_seed) / len(self.per_seed)

    @functools.cached_property
    def error(self) -> float:
        """The standard error of the mean that comes from the examples."""
        return 0.0 if self.influences is None else math.hypot(*self.influences.mean(0))

    @functools.cached_property
    def shared_error(self) -> float:
        """The part of `error` that the seeds have in common, and that their spread therefore hides."""
        if self.influences is None or len(self.per_seed) < 2 or not self.error:
            return self.error
        own = (self.influences / self.error).var(0, ddof=1).sum() / len(self.per_seed)
        return self.error * math.sqrt(max(1 - own, 0))

    @property
    def p_examples(self) -> float:
        """The two-sided p of a t test over the blocks alone."""
        from scipy.special import stdtr

        if self.blocks < 2 or not self.mean:
            return 1.0
        return 2 * float(stdtr(self.blocks - 1, -abs(self.mean) / self.error)) if self.error else 0.0

    def p_value(self, rounding: Floats | float = 0.0) -> float:
        """The smallest alpha at which the interval excludes zero. See `signflip.p_value` for `rounding`."""
        p_seeds = signflip.p_value(self.per_seed, rounding)
        if self.influences is None:
            return p_seeds
        low, high = max(p_seeds, self.p_examples), 1.0
        if low == 1 or self.differs(low, rounding):
            return low
        for _ in range(_HALVINGS):
            middle = math.sqrt(low * high)
            low, high = (low, middle) if self.differs(middle, rounding) else (middle, high)
        return high

    def differs(self, alpha: float, rounding: Floats | float = 0.0) -> bool:
        """Whether the mean differs from zero at this level, in one test and without finding p."""
        if self.influences is None:
            return signflip.p_value(self.per_seed, rounding) <= alpha
        if self.p_examples > alpha:
            return False
        taken = min(self._quantile(alpha) * self.shared_error / abs(self.mean), 1)
        # The seeds' interval must clear zero by this much, since the two widths add in quadrature.
        clearance = self.mean * (1 - math.sqrt(1 - taken**2))
        return signflip.p_value(self.per_seed - clearance, rounding) <= alpha

    def interval(self, alpha: float) -> Interval | None:
        """The mean's interval of level 1 - alpha; None with too few seeds or blocks for one."""
        ends = signflip.interval(self.per_seed, alpha)
        if ends is None or self.influences is None:
            return ends
        if self.blocks < 2:
            return None
        mean, quantile = self.mean, self._quantile(alpha)
        below, above = (
            max(math.hypot(end - mean, quantile * self.shared_error), quantile * self.error) for end in ends
        )
        return mean - below, mean + above

    def _quantile(self, alpha: float) -> float:
        return t_quantile(self.blocks - 1, 1 - alpha / 2)
