"""The outcome of tuning one arm, which a later experiment can take over unchanged."""

from collections.abc import Sequence
from dataclasses import dataclass

from bench.core.types import Setting
from bench.experiment.tuning.search import Trial


@dataclass(frozen=True)
class Choice:
    role: str  # baseline, idea, matched or ablation
    name: str  # which tells resized baselines apart
    setting: Setting
    trials: Sequence[Trial]
    run_off: Sequence[Trial]
