"""A report's record of one arm, and the roles that an arm can have."""

import math
import statistics
from typing import Annotated, ClassVar, TypeAlias

from pydantic import Field, WithJsonSchema

from bench.core.record import Count, Flag, Interval, Json, Number, Record, Score, one_of
from bench.report.provenance import Hash, Seeds
from bench.stats.comparison import Comparison
from bench.stats.luck import Jackknife, SeedValues

Hyperparameters: TypeAlias = Annotated[
    Json,
    WithJsonSchema(
        {
            "type": "object",
            "properties": {"lr": {"type": "number"}},
            "additionalProperties": True,
        }
    ),
]


class TrialRecord(Record):
    """One setting that tuning tried."""

    cfg: Hyperparameters = {}
    mean: Number = None
    split: Annotated[str, one_of("validation", "test")] = ""
    stage: str = ""
    seeds: Seeds = []
    per_seed: list[Score] = []

    @property
    def lr(self) -> float | None:
        return learning_rate(self.cfg)


class GridRecord(Record):
    OPTIONAL = ("lr_fixed", "values", "untried")

    size: Annotated[int, Field(strict=True)] | None = None
    tried: Count = 0
    subsampled: Flag = False
    lr_fixed: Flag = False
    values: Count = 0  # values in the grid, not counting learning rates and default weight decays
    untried: Count = 0  # values never tried; where each seed tunes itself, the most for any one seed


class Recipe(Record):
    """How an arm was trained."""

    OPTIONAL = ("objective", "augment", "init", "eval_params", "ema", "frozen", "batch_sizes")

    optimizer: str
    schedule: str
    loss: str
    batch_size: Count
    # Given where seeds chose different batch sizes. `batch_size` is then the most typical.
    batch_sizes: Annotated[list[Count], Field(exclude_if=lambda sizes: not sizes)] = []
    clip: Number
    aux_loss: str | None
    after_step: str | None
    objective: str | None = None
    augment: str | None = None
    init: str | None = None
    eval_params: str | None = None
    ema: Number = None
    frozen: list[str] = []
    values: Json  # of the learning rate, the weight decay and the hooks' hyperparameters


class Scores(Record):
    STRICT = ("per_seed",)

    mean: Number = None
    std: Number = None
    per_seed: list[Score] = []
    n: Count = 0

    @property
    def sample_std(self) -> float | None:
        """The standard deviation with ddof 1. The stored `std` has ddof 0."""
        is_defined = len(self.per_seed) > 1 and all(map(math.isfinite, self.per_seed))
        return statistics.stdev(self.per_seed) if is_defined else None


class Runs(Record):
    """All runs of an arm that is the user's own program, tuning included."""

    OPTIONAL = ("unsettled",)

    count: Count = 0
    crashed: Count = 0
    timed_out: Count = 0
    median_s: Number = None  # by the wall clock, of those that finished
    ignores_seed: Flag | None = None  # None where that could not be tried
    # Each metric whose last value is noisy or far from its best, with a prefix that would take another.
    unsettled: dict[str, str] = {}


class Arrival(Record):
    """How each seed of an arm fared against a target."""

    steps: list[Score] = []  # at the protocol's batch size; not finite if the target is missed
    missed: Seeds = []
    whole: list[Score] = []  # the cost of its whole training
    best: list[Score] = []  # its best validation score
    test: Scores = Scores()  # at the end of training, of the seeds that did not diverge

    @property
    def is_reached(self) -> bool:
        return any(map(math.isfinite, self.steps))

    def costs(self, steps: int) -> list[float]:
        """Each seed's cost of reaching the target, given the `steps` of a whole training run."""
        return [own * whole / max(steps, 1) for own, whole in zip(self.steps, self.whole, strict=False)]


class SeedCost(Record):
    """The cost of the architecture that one seed chose."""

    params: Count | None = None
    flops: Count | Number = None
    step_s: Number = None

    def of(self, measure: str) -> float | None:
        return {"params": self.params, "flops": self.flops, "time": self.step_s}.get(measure)


class FaultRecord(Record):
    """Where a seed's training first went wrong."""

    seed: Count
    step: Count  # from 1
    parameter: str | None  # None where no one parameter is to blame


class _Tuned(Record):
    name: str = ""
    best_cfg: Hyperparameters | None = None


class ArmRecord(Scores, _Tuned):
    """The idea or a baseline: its chosen setting, test scores, cost and tuning."""

    OPTIONAL: ClassVar[tuple[str, ...]] = (
        *("fixed_params", "flops_exact", "recipe", "program_hash"),
        *("per_seed_cfg", "per_seed_cost", "runs", "arrival", "diverged_trials", "faults", "jackknife"),
        "short_runs",
    )

    full: Scores = Scores()  # the scores again, where version 1 had them
    params: Count | None = None
    fixed_params: Count = 0
    flops: Count | Number = None
    flops_exact: Flag = True
    memory_bytes: Count | None = None
    step_s: Number = None
    diverged: Seeds = []
    diverged_trials: Count = 0  # tuning runs, at any rate
    faults: Annotated[list[FaultRecord], Field(exclude_if=lambda faults: not faults)] = []
    grid: GridRecord | None = None
    sweep: list[TrialRecord] = []
    run_off: list[TrialRecord] = []
    # Given where short runs found the range of learning rates. The best of each seed's is also in `sweep`.
    short_runs: Annotated[list[TrialRecord], Field(exclude_if=lambda runs: not runs)] = []
    recipe: Recipe | None = None
    program_hash: Hash | None = None
    # Given where each seed tunes itself. `best_cfg` is then the most typical of these.
    per_seed_cfg: Annotated[list[Hyperparameters], Field(exclude_if=lambda settings: not settings)] = []
    # Given where those settings differ in cost. `params`, `flops` and `step_s` are then the greatest.
    per_seed_cost: Annotated[list[SeedCost], Field(exclude_if=lambda costs: not costs)] = []
    runs: Annotated[Runs | None, Field(exclude_if=lambda runs: runs is None)] = None
    arrival: Annotated[Arrival, Field(exclude_if=lambda arrival: not arrival.steps)] = Arrival()
    # Given on fixed data.
    jackknife: Annotated[Jackknife | None, Field(exclude_if=lambda scores: scores is None)] = None

    @property
    def values(self) -> SeedValues:
        return SeedValues.of(self.per_seed, self.jackknife)

    @property
    def never_trained(self) -> bool:
        return 0 < len(self.diverged) >= len(self.per_seed)

    @property
    def seconds(self) -> float | None:
        return self.runs.median_s if self.runs else None

    def setting_at(self, row: int) -> Json | None:
        """The setting of the seed at this place in `per_seed`."""
        return self.per_seed_cfg[row] if row < len(self.per_seed_cfg) else self.best_cfg

    @property
    def lr_is_fixed(self) -> bool:
        return self.grid is not None and self.grid.lr_fixed

    def best_trial(self, higher_is_better: bool) -> TrialRecord | None:
        """The trial with the arm's chosen setting, or else the trial with the best score."""
        scored = [trial for trial in self.sweep if trial.mean is not None]
        chosen = [trial for trial in scored if trial.cfg == self.best_cfg] or scored
        return (max if higher_is_better else min)(chosen, key=lambda trial: trial.mean or 0, default=None)

    def cost(self, measure: str) -> float | None:
        return self.cost_at(None).of(measure)

    def cost_at(self, row: int | None) -> SeedCost:
        """The cost of the seed at this place in `per_seed`, or for None the greatest."""
        if row is not None and row < len(self.per_seed_cost):
            return self.per_seed_cost[row]
        return SeedCost(params=self.params, flops=self.flops, step_s=self.step_s)

    def costs(self, measure: str) -> list[float]:
        """Each seed's cost, or one for all of them; none where it is not recorded."""
        each = (cost.of(measure) for cost in self.per_seed_cost or [self.cost_at(None)])
        return [cost for cost in each if cost is not None]

    @property
    def costliest_cfg(self) -> Json | None:
        """The setting that `flops` was counted at."""
        costs = self.costs("flops")
        return self.setting_at(costs.index(max(costs))) if len(costs) > 1 else self.best_cfg


class ControlRecord(ArmRecord):
    """An arm that tests another explanation of the result, with the idea's comparison against it."""

    comparison: Comparison = Comparison()


class AblationRecord(ControlRecord):
    """The idea with something switched off."""

    OPTIONAL = (
        *ControlRecord.OPTIONAL,
        *("off", "in_baseline", "share", "share_ci95", "interaction", "interaction_ci95"),
    )

    earned: Flag = False
    off: Json = {}  # the values in which it differs from the idea
    # Whether the baseline is the same model, and has all that is switched off here too.
    in_baseline: Annotated[Flag, Field(exclude_if=lambda shared: not shared)] = False
    share: Number = None  # the fraction of the idea's gain over the baseline that this arm loses
    share_ci95: Interval | None = None
    # With all components off: this arm's share less the sum of theirs.
    interaction: Annotated[Number, Field(exclude_if=lambda share: share is None)] = None
    interaction_ci95: Annotated[Interval | None, Field(exclude_if=lambda ends: ends is None)] = None


def kind_of(role: str) -> str:
    """The first word of a role, such as `matched` for `matched_flops`."""
    return role.partition("_")[0]


def is_ablation(role: str) -> bool:
    return kind_of(role) in ("ablation", "component", "switch", "mechanism", "rest")


def is_of_the_idea(role: str) -> bool:
    """Whether the arm in this role has the idea's model."""
    return role == "idea" or is_ablation(role)


def learning_rate(setting: Json | None) -> float | None:
    rate = (setting or {}).get("lr")
    return float(rate) if isinstance(rate, int | float) and abs(rate) < 1e308 else None
