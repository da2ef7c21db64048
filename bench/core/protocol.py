"""The rules of an experiment, which are the same for every arm."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

from bench.core import catalog
from bench.core.errors import InputError, require_choice, require_count, require_number, require_switch
from bench.core.judge import BASELINE, Judge
from bench.core.types import Split

# Far from the seeds people choose, and the same in every run, so that tuning never depends on them.
FIRST_TUNING_SEED = 1_000_000
SEEDS = 8
TARGET_SEEDS = 4
SUITE_SEEDS = 16  # on 8, Holm's correction for seven tracks could reject nothing
# The values of `protocol.optimizer`, each with its name in a report.
OPTIMIZERS = {
    "adamw": "AdamW",
    "muon": "Muon for hidden matrices, and AdamW for the rest",
    "lion": "Lion",
    "sgd": "SGD with Nesterov momentum",
}
SHARED_TRIALS = 12

_BY_NAME: Any = ...  # stands for the value of the protocol that is named
_FAIR: dict[str, Any] = {
    "trials": None,
    "tuning_seeds": 0,
    "finalists": 1,
    "epoch_share": 1.0,
    "range_share": 1.0,
    "warmup": 0.1,
    "decay": True,
}
_FAIR |= {"clip": 1.0, "smoke": False, "select_on": "validation"}
_SHARED = {"trials": SHARED_TRIALS, "tuning_seeds": 4, "finalists": 4}


@dataclass(frozen=True)
class Budget:
    """How much data there is and how long a run trains on it."""

    epochs: int
    batch_size: int
    n_train: int
    n_val: int
    n_test: int

    def __post_init__(self) -> None:
        for size in fields(self):
            require_count(size.name, getattr(self, size.name))

    @property
    def counts(self) -> dict[Split, int]:
        return {"train": self.n_train, "validation": self.n_val, "test": self.n_test}

    @property
    def steps_per_epoch(self) -> int:
        return math.ceil(self.n_train / self.batch_size)

    @property
    def steps(self) -> int:
        return self.epochs * self.steps_per_epoch


@dataclass(frozen=True)
class Protocol:
    """How both arms are tuned and trained.

    Args:
        name: "fair", "fast", "quick" or "v1" gives that protocol's values to the arguments that are left
            out. Any other name is a label, with the values of `fair`.
        trials: The settings that each seed of each arm tries. By default 6, and up to 12 with a grid.
            Under "fast", 3 to 5, besides the runs that stop early. Where seeds share a setting, these
            are the arm's trials, and by default 12.
        tuning_seeds: Asks for one setting that all seeds share, found on so many further seeds.
            With 0, each paired seed tunes itself.
        finalists: Asks for a shared setting too. So many of the best trials train again on the paired
            seeds, where validation picks one. Given one of these two, the other is 4.
        epochs: Replaces the track's number of epochs.
        batch_size: Replaces the track's batch size.
        n_train: Replaces the track's number of training examples.
        n_val: Replaces its number of validation examples.
        n_test: Replaces its number of test examples.
        epoch_share: The fraction of the track's epochs to train, where `epochs` is not given. Of a
            single epoch, it is that fraction of the examples.
        warmup: The fraction of the steps in which the learning rate rises.
        decay: Whether the rate then falls to 0 along a cosine.
        clip: The greatest gradient norm, or None for no clipping.
        smoke: Marks a run as too short to support a claim.
        select_on: "validation", or "test" for protocol v1, with its fixed grid and its flaws.
        optimizer: adamw, muon, lion or sgd, for each arm that does not bring its own.
        range_share: Below 1, a seed that tunes itself ranks its first learning rates after this fraction
            of the steps, and trains only the best of them to the end. "fast" has 0.25.
    """

    name: str = "fair"
    trials: int | None = _BY_NAME
    tuning_seeds: int = _BY_NAME
    finalists: int = _BY_NAME
    epochs: int | None = None
    batch_size: int | None = None
    n_train: int | None = None
    n_val: int | None = None
    n_test: int | None = None
    epoch_share: float = _BY_NAME
    warmup: float = _BY_NAME
    decay: bool = _BY_NAME
    clip: float | None = _BY_NAME
    smoke: bool = _BY_NAME
    select_on: str = _BY_NAME
    optimizer: str = "adamw"
    range_share: float = _BY_NAME

    def __post_init__(self) -> None:
        self._fill(catalog.preset("protocol", self.name) if self.name in catalog.files("protocol") else {})
        is_asked = self.finalists is not _BY_NAME if self.tuning_seeds is _BY_NAME else self.tuning_seeds != 0
        self._fill(_FAIR | (_SHARED if is_asked or self.replays_v1 else {}))
        if self.trials is None and not self.tunes_each_seed:
            object.__setattr__(self, "trials", self.shared_trials)
        for name in ("finalists", *self._sizes, *["trials"] * (self.trials is not None)):
            require_count(f"protocol.{name}", getattr(self, name))
        require_count("protocol.tuning_seeds", self.tuning_seeds, least=0)
        require_number("protocol.epoch_share", self.epoch_share)
        require_number("protocol.range_share", self.range_share)
        if self.range_share > 1:
            raise InputError(
                f"protocol.range_share is a fraction of the steps, so at most 1, not {self.range_share}."
            )
        require_number("protocol.warmup", self.warmup, zero=True)
        if self.warmup >= 1:
            raise InputError(f"protocol.warmup is a fraction of the steps, so below 1, not {self.warmup}.")
        if self.clip is not None:
            require_number("protocol.clip", self.clip)
        for name in ("decay", "smoke"):
            require_switch(f"protocol.{name}", getattr(self, name))
        require_choice("protocol.select_on", self.select_on, ("validation", "test"))
        require_choice("protocol.optimizer", self.optimizer, tuple(OPTIMIZERS))
        for name in _SHARED if self.replays_v1 else ():
            if getattr(self, name) != _SHARED[name]:
                raise InputError(f"protocol.{name} has no effect under v1, which tries one fixed grid whole.")
        if self.tunes_each_seed and self.finalists != 1:
            raise InputError(
                "With protocol.tuning_seeds=0 each seed tunes itself. There is no run-off, so "
                f"protocol.finalists must be 1, not {self.finalists}."
            )

    def _fill(self, values: Mapping[str, Any]) -> None:
        for name, value in values.items():
            if getattr(self, name) is _BY_NAME:
                object.__setattr__(self, name, value)

    @property
    def _sizes(self) -> dict[str, int]:
        given = {size.name: getattr(self, size.name) for size in fields(Budget)}
        return {name: value for name, value in given.items() if value is not None}

    @property
    def replays_v1(self) -> bool:
        return self.select_on == "test"

    @property
    def tunes_each_seed(self) -> bool:
        return self.tuning_seeds == 0

    @property
    def shared_trials(self) -> int:
        """The trials of a search that all seeds share. It has no short runs, so `fast` halves it instead."""
        return self.trials or (SHARED_TRIALS if self.range_share == 1 else SHARED_TRIALS // 2)

    @property
    def seeds_for_tuning(self) -> tuple[int, ...]:
        return tuple(range(FIRST_TUNING_SEED, FIRST_TUNING_SEED + self.tuning_seeds))

    @property
    def seeds_for_target(self) -> tuple[int, ...]:
        """The seeds on which the baseline sets `target=baseline`."""
        return self.seeds_for_tuning or tuple(range(FIRST_TUNING_SEED, FIRST_TUNING_SEED + TARGET_SEEDS))

    def kept_seeds(self, judge: Judge) -> tuple[int, ...]:
        """The seeds that tune or set the target, and so cannot be paired."""
        return self.seeds_for_target if judge.target == BASELINE else self.seeds_for_tuning

    def applied_to(self, budget: Budget) -> Budget:
        """A track's budget, with this protocol's sizes in place of its own."""
        epochs = max(1, round(budget.epochs * self.epoch_share))
        if budget.epochs == 1 and self.epochs is None and self.epoch_share < 1:
            budget = replace(budget, n_train=math.ceil(budget.n_train * self.epoch_share))
        return replace(budget, **{"epochs": epochs, **self._sizes})
