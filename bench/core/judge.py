"""The criterion that compares the arms: their test scores, or their cost of reaching a target."""

import math
from dataclasses import dataclass
from numbers import Real

from bench.core.errors import InputError, require_choice

UNITS = {"steps": "steps", "flops": "FLOPs", "time": "seconds"}  # for each `judge` that is a cost
BASELINE = "baseline"
CHECKS = 50  # how often the validation score is checked, evenly spaced over a run


@dataclass(frozen=True)
class Judge:
    by: str = "score"
    target: float | str | None = None  # a validation score, or BASELINE

    def __post_init__(self) -> None:
        require_choice("judge", self.by, ("score", *UNITS))
        target = self.target
        is_number = isinstance(target, Real) and not isinstance(target, bool) and math.isfinite(target)
        if not (is_number or target is None or (isinstance(target, str) and target == BASELINE)):
            raise InputError(
                f"target is a validation score to reach, such as 0.01, or {BASELINE}, not {target!r:.60}. "
                "To name the column to predict, use track.target."
            )
        if target is not None and not self.is_cost:
            raise InputError("A target needs a cost of reaching it. Add judge=steps, flops or time.")
        if self.is_cost:
            object.__setattr__(self, "target", BASELINE if target in (None, BASELINE) else float(target or 0))

    @property
    def is_cost(self) -> bool:
        return self.by in UNITS


def checks_in(steps: int, count: int = CHECKS) -> list[int]:
    """The training steps after which the validation score is checked, in order."""
    return sorted({math.ceil(steps * check / count) for check in range(1, count + 1)})


def open_costs(judge: str) -> tuple[str, ...]:
    """The costs in which an advantage could explain a win. Judging by FLOPs or time already counts FLOPs."""
    return ("params",) if judge in ("flops", "time") else ("params", "flops")
