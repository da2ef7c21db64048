"""The gate's stopping rules: a cheap screen, and a betting test on fresh seeds at a search-wide level.

Both read *gains*: the candidate's lead over the incumbent on each seed, in the order in which the seeds were
drawn. A failed run scores minus infinity, so a gain is -inf where the candidate failed, +inf where the
incumbent did, and NaN where both did.

The bet is an odd function of the gain. So if the candidate is no better, the chance that the evidence ever
reaches `1 / level` is at most `level` (Ville's inequality). The levels follow e-LOND (Xu and Ramdas, 2024).
"""

import abc
import enum
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

from bench.stats.comparison import Comparison
from bench.stats.sequential import Look

_SPREAD = 20  # this many tests at the start share half of alpha
_HOPELESS = 4  # failures of the incumbent, without one finite pair, after which there is nothing to compare


class Outcome(enum.StrEnum):
    AHEAD = "ahead"
    BEHIND = "behind"
    UNDECIDED = "undecided"
    FAILED = "failed"
    INCUMBENT_FAILS = "incumbent_fails"


@dataclass(frozen=True)
class Stop:
    outcome: Outcome
    seeds: int  # the number that count; a round may have run more
    evidence: float = 1.0


def level_of(alpha: float, test: int, keeps: int) -> float:
    """The significance level of a search's test number `test`, from 1. Without keeps they sum to `alpha`.

    >>> round(1 / level_of(0.05, test=1, keeps=0))
    420
    """
    return alpha * (keeps + 1) * _SPREAD / ((test + _SPREAD - 1) * (test + _SPREAD))


@dataclass(frozen=True)
class InOrder(abc.ABC):
    """A rule that takes seeds one by one, so that the size of a round never changes its result."""

    at_once: int = 1  # seeds in a round
    SEEDS: ClassVar[int]  # the most seeds that the rule uses

    @abc.abstractmethod
    def stop(self, level: float, gains: Sequence[float]) -> Stop | None:
        """Where and why the rule stops, or None if it needs more seeds."""

    def next_look(self, alpha: float, so_far: Comparison | None) -> Look | None:
        gains = so_far.diffs if so_far else []
        return None if self.stop(alpha, gains) else Look(self._after(len(gains)), alpha)

    def _after(self, seeds: int) -> int:
        return min(seeds + self.at_once, self.SEEDS)


@dataclass(frozen=True)
class Screen(InOrder):
    """A rule that stops once the candidate fails or is not ahead. It never keeps, so it spends no alpha."""

    first: int = 1  # seeds in the first round
    SEEDS = 4

    def stop(self, level: float, gains: Sequence[float]) -> Stop | None:
        total = 0.0
        for seeds, gain in enumerate(gains, 1):
            if not gain > -math.inf:
                return Stop(Outcome.FAILED, seeds)
            if math.isfinite(gain) and (total := total + gain) <= 0:
                return Stop(Outcome.BEHIND, seeds)
        return Stop(Outcome.AHEAD, self.SEEDS) if len(gains) >= self.SEEDS else None

    def _after(self, seeds: int) -> int:
        return super()._after(seeds) if seeds else self.first


@dataclass(frozen=True)
class Bet(InOrder):
    """A rule that continues until the evidence reaches `1 / level`, or the lead is too small to get there."""

    SEEDS = 32

    def stop(self, level: float, gains: Sequence[float]) -> Stop | None:
        steps, pairs, surplus, evidence = wealth(list(filter(math.isfinite, gains))), 0, 0, 1.0
        for seeds, gain in enumerate(gains, 1):
            surplus += (gain == -math.inf) - (gain == math.inf)  # the candidate's excess failures
            if surplus > 0:
                return Stop(Outcome.FAILED, seeds, evidence)
            if math.isfinite(gain):
                pairs, (evidence, lead) = pairs + 1, next(steps)
                if evidence * level >= 1:
                    return Stop(Outcome.AHEAD, seeds, evidence)
                if lead < pairs / 3 - 2:
                    return Stop(Outcome.BEHIND, seeds, evidence)
            elif seeds == _HOPELESS and not pairs:
                return Stop(Outcome.INCUMBENT_FAILS, seeds)
        return Stop(Outcome.UNDECIDED, self.SEEDS, evidence) if len(gains) >= self.SEEDS else None


def wealth(gains: Sequence[float]) -> Iterator[tuple[float, float]]:
    """Yields, after each finite gain, the evidence and the sum of the gains in units of their mean size.

    >>> [round(evidence, 4) for evidence, _ in wealth([1, 2, -0.5, 1.5])]
    [1.7616, 3.2943, 1.963, 3.5994]
    """
    evidence, total, sizes = 1.0, 0.0, 0.0
    for count, gain in enumerate(gains, 1):
        total, sizes = total + gain, sizes + abs(gain)
        size = sizes / count or math.inf
        evidence *= 1 + math.tanh(gain / size)
        yield evidence, total / size
