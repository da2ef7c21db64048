"""What it costs a lane to reach a target on validation data."""

import math
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from bench.core.judge import CHECKS, checks_in
from bench.core.types import Setting
from bench.experiment.tuning.tuner import Trial
from bench.training.programs import Programs
from bench.training.trainer import Trained, Trainer


@dataclass(frozen=True, eq=False)
class Target:
    """Steps are the protocol's, so an arm gains none by taking larger batches."""

    cost: str  # steps, flops or time
    score: float
    higher_is_better: bool
    steps: int  # of a whole training
    _seconds: dict[tuple[Programs, int | None], float] = field(default_factory=dict, init=False, repr=False)

    @property
    def resolution(self) -> int:
        """The most steps between two checks."""
        return math.ceil(self.steps / CHECKS)

    def steps_to_reach(self, lane: Trained) -> float:
        """The steps to the first check that meets the target. Infinite if none does, or on divergence.

        It is always one of the protocol's checks, or a finer batch would win by less rounding alone.
        """
        last, sign = len(lane.diagnostics), 1 if self.higher_is_better else -1
        met = [step for step, score in lane.validation.items() if sign * score >= sign * self.score]
        if not (met and math.isfinite(lane.validation[max(lane.validation)])):
            return math.inf
        return float(next(check for check in checks_in(self.steps) if check * last >= min(met) * self.steps))

    def best_of(self, lane: Trained) -> float:
        best = max if self.higher_is_better else min
        return best(filter(math.isfinite, lane.validation.values()), default=math.nan)

    def price(self, trainer: Trainer, setting: Setting, seed: int | None = None) -> float:
        """The cost of a step. Each seed is timed alone, or one slow timing would count against all."""
        programs = trainer.programs(setting)
        if self.cost != "time":
            return programs.batch_flops if self.cost == "flops" else 1
        if (programs, seed) not in self._seconds:
            self._seconds[programs, seed] = trainer.step_seconds(setting, [seed or 0])
        return self._seconds[programs, seed]

    def worst(self, prices: Iterable[float]) -> float:
        """The cost of a lane that never arrives: one check more than the most expensive training."""
        return float((self.steps + self.resolution) * max(prices))

    def aimed(self, trial: Trial, lanes: Sequence[Trained], trainer: Trainer, worst: float) -> Trial:
        """The trial with costs as its scores. The scores still break ties, as when neither arrives."""
        price, finite = self.price(trainer, trial.setting), list(filter(math.isfinite, trial.scores))
        costs = (
            min(price * self.steps_to_reach(lane), worst) if math.isfinite(score) else math.nan
            for lane, score in zip(lanes, trial.scores, strict=True)
        )
        badness = statistics.fmean(finite or [0]) * (-1 if self.higher_is_better else 1)
        return replace(trial, scores=tuple(costs), tiebreak=badness)
