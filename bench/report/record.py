"""`bench_report.json` as a typed record. The JSON Schema is generated from these classes.

Fields have defaults because version 1 lacks most of them. docs/reports.md describes each key.
"""

import itertools
import math
import statistics
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, TypeAlias

from pydantic import Field, ValidationInfo, WithJsonSchema, field_validator

from bench.core.identities import is_broken
from bench.core.judge import UNITS, open_costs
from bench.core.record import Count, Flag, Json, Number, Record, Score, one_of
from bench.core.verdict import Verdict, direction, judge
from bench.core.warning import ResultWarning
from bench.report.arms import AblationRecord, ArmRecord, ControlRecord, Recipe, Scores, is_ablation, kind_of
from bench.report.provenance import Provenance, Seeds
from bench.stats.comparison import Comparison
from bench.stats.luck import SeedValues

BENCH_VERSION = 2
UNNAMED = {"baseline": "the baseline", "idea": "the idea"}  # version 1 may not name its arms

Series: TypeAlias = dict[str, list[Score | list[Score]]]  # by name, a number or a curve for each seed


class JudgeRecord(Record):
    """The target of an experiment whose `metric` is the cost of reaching it, and the track's own metric."""

    cost: Annotated[str, one_of(*UNITS)]
    target: Number = None
    from_baseline: Flag = False
    metric: str = "score"
    metric_direction: Annotated[str, one_of(direction(False), direction(True))] = ""
    steps: Count = 0  # in a whole training run
    resolution: Count = 0  # the most steps between two checks
    worst: Number = None  # the cost given to a seed that never reaches the target

    @property
    def higher_is_better(self) -> bool:
        return self.metric_direction == direction(True)


def confounders(changes: Sequence[str], idea: Recipe | None, baseline: Recipe | None) -> list[str]:
    """The changes that could earn a win which would be credited to another change.

    An idea is about the first of these that it changes: the model, what is trained, the optimiser, the
    schedule or the scored weights, and the batch size.
    """
    if "model" in changes:
        return [change for change in changes if change != "model"]
    how = [change for change in changes if change in ("optimizer", "schedule", "eval_params", "batch_size")]
    if len(how) < len(changes):
        return how
    if idea and baseline and "optimizer" in how and idea.optimizer != baseline.optimizer:
        # Other scored weights than a moving average come from the optimiser's state, and are part of it.
        own = ("optimizer", "eval_params") if idea.ema == baseline.ema else ("optimizer",)
        return [change for change in how if change not in own]
    return ["batch_size"] if "batch_size" in how and len(how) > 1 else []


class Controls(Record):
    """The recipe control, the partial ablations, and in `not_run` why any control could not be run."""

    OPTIONAL = ("recipe", "switches", "mechanism", "rest", "not_run")

    recipe: Annotated[ControlRecord | None, Field(exclude_if=lambda arm: arm is None)] = None
    # By hyperparameter, where an ablation sets several: the idea with that one alone switched off.
    switches: Annotated[dict[str, AblationRecord], Field(exclude_if=lambda arms: not arms)] = {}
    # The smallest ablation that fails a signature, where that is less than the whole ablation.
    mechanism: Annotated[AblationRecord | None, Field(exclude_if=lambda arm: arm is None)] = None
    # Where both arms are one model: the idea with the baseline's values in all that no ablation names.
    rest: Annotated[AblationRecord | None, Field(exclude_if=lambda arm: arm is None)] = None
    not_run: Annotated[dict[str, str], Field(exclude_if=lambda reasons: not reasons)] = {}


class CheckRecord(Record):
    """One signature, measured on each seed of the idea and of its controls."""

    OPTIONAL = ("controls_per_seed",)

    name: str = ""
    low: float | None = None  # any real number that a user gives, False included
    high: float | None = None
    per_seed: list[Score] | None = None
    baseline_per_seed: list[Score] | None = None
    controls_per_seed: dict[str, list[Score]] = {}  # by role
    confirmed: Flag | None = None
    distinguishes: Flag | None = None
    note: str | None = None

    @property
    def bounded(self) -> bool:
        return self.low is not None or self.high is not None

    def holds_on(self, values: list[float] | None) -> bool:
        low, high = -math.inf if self.low is None else self.low, math.inf if self.high is None else self.high
        return bool(values) and all(math.isfinite(value) and low <= value <= high for value in values or ())


class MechanismRecord(Record):
    """The claim and its checks. Version 1 has no checks, but measurements under any further keys."""

    LENIENT = ("prediction",)

    prediction: str | None = None
    confirmed: Flag = False
    checks: list[CheckRecord] = []


class ReadingsRecord(Record):
    """A track's further metrics, for each arm by its role and for each reference by its name."""

    OPTIONAL = ("trained_to",)

    along: str = "step"
    trained_to: Count | None = None  # the last point that training saw
    arms: dict[str, Series] = {}
    references: dict[str, Series] = {}


class ProtocolRecord(Record):
    LENIENT = ("name",)
    OPTIONAL = ("optimizer", "fresh_statistics", "range_share")

    name: str = ""
    trials: Count = 0
    tuning_seeds: Seeds = []
    finalists: Count = 0
    epochs: Count = 0
    batch_size: Count = 0
    n_train: Count = 0
    n_val: Count = 0
    n_test: Count = 0
    epoch_share: float = 1.0
    warmup: float = 0.0
    decay: Flag = False
    clip: Number = None
    smoke: Flag = False
    select_on: Annotated[str, one_of("validation", "test")] = ""
    optimizer: str = "adamw"
    # Whether all arms were scored with batch statistics taken anew, as one of them averages its weights.
    fresh_statistics: Annotated[Flag, Field(exclude_if=lambda fresh: not fresh)] = False
    # Given where short runs found the range of learning rates: their share of a whole run's steps.
    range_share: Annotated[float, Field(exclude_if=lambda share: share == 1)] = 1.0
    seeds: Seeds = []


class Timing(Record):
    compile_s: float = math.nan
    train_s: float = math.nan
    total_s: float = math.nan
    steps: Count = 0
    reused_steps: Count = 0


class DataRecord(Record):
    """A description of the track's data. These keys are built in, and your own track may add any others."""

    LENIENT = OPTIONAL = (
        *("rows", "columns", "missing", "hash", "left_out", "examples"),
        *("summary", "classes", "gaps", "window", "horizon", "class_balance"),
        *("folds", "most_trained", "columns_left_out"),
    )

    rows: Count = 0
    columns: list[str] = []
    missing: dict[str, Count] = {}
    hash: str = ""
    left_out: dict[str, Count] = {}
    examples: dict[str, Count] = {}
    summary: list[str] = []
    classes: list[Any] | None = None
    gaps: Count = 0
    window: Count = 0
    horizon: Count = 0
    class_balance: Annotated[float, Field(gt=0, le=1)] = 1.0  # what a test example is worth to the metric
    folds: Count = 0  # 1 where all seeds share a split, and 0 where it is not recorded
    most_trained: Count = 0  # the default limit on training examples, where the data has more
    columns_left_out: list[str] = []  # as leaks or ids


class RunRecord(Record):
    """The report of one experiment."""

    OPTIONAL = ("changes", "controls", "judge", "components")
    LENIENT = ("track", "metric", "readings", "track_justification", "track_caveat", "data")

    bench_version: Annotated[int, WithJsonSchema({"const": BENCH_VERSION})]
    track: str = "unnamed"
    model: str = ""
    metric: str = "score"
    metric_direction: Annotated[str, one_of(direction(False), direction(True))] = ""
    judge: Annotated[JudgeRecord | None, Field(exclude_if=lambda judge: judge is None)] = None
    n_seeds: Count = 0
    # These two are as the file states them. The property `verdict` recomputes them from the rest.
    system_verdict: Annotated[str, one_of("worked", "partial", "failed")] = ""
    practical_verdict: Annotated[str, one_of("helps", "harms", "neutral", "inconclusive", "invalid")] = ""
    changes: list[str] | None = None
    baseline: ArmRecord
    idea: ArmRecord
    comparison: Comparison
    matched: dict[Annotated[str, one_of("params", "flops", "time")], ControlRecord] = {}
    ablation: AblationRecord | None = None
    components: Annotated[dict[str, AblationRecord], Field(exclude_if=lambda arms: not arms)] = {}
    controls: Controls = Controls()
    references: dict[str, Number] = {}
    readings: ReadingsRecord | None = None
    mechanism_signature: MechanismRecord = MechanismRecord()
    warnings: list[ResultWarning] = []
    doubts: list[ResultWarning] = []
    math_check: Json | None = None
    track_justification: str | None = None
    track_caveat: str | None = None
    protocol: ProtocolRecord = ProtocolRecord()
    timing: Timing = Timing()
    data: DataRecord | None = None
    provenance: Provenance = Provenance()

    @field_validator("baseline", "idea")
    @classmethod
    def _named(cls, arm: ArmRecord, info: ValidationInfo) -> ArmRecord:
        return arm if arm.name else arm.replace(name=UNNAMED[str(info.field_name)])

    @property
    def is_version_1(self) -> bool:
        return self.bench_version == 1

    @property
    def title(self) -> str:
        return f"{self.idea.name} against {self.baseline.name} on {self.track}"

    @property
    def higher_is_better(self) -> bool:
        return self.metric_direction.strip().lower().startswith("higher")

    @property
    def on_scores(self) -> "RunRecord":
        """The record with the track's metric and the arms' test scores, in place of costs to a target."""
        if self.judge is None:
            return self

        def scored(arm: Any) -> Any:
            return arm.replace(**{key: getattr(arm.arrival.test, key) for key in Scores.model_fields})

        return self.replace(
            judge=None,
            metric=self.judge.metric,
            metric_direction=self.judge.metric_direction,
            baseline=scored(self.baseline),
            idea=scored(self.idea),
        ).with_controls({role: scored(arm) for role, arm in self.control_arms.items()})

    @property
    def open_costs(self) -> tuple[str, ...]:
        return open_costs(self.judge.cost if self.judge else "score")

    @property
    def seeds(self) -> list[int]:
        return self.protocol.seeds or list(range(len(self.idea.per_seed)))

    @property
    def verdict(self) -> Verdict:
        return judge(
            self.comparison.verdict,
            mechanism_confirmed=self.mechanism_signature.confirmed,
            doubted=bool(self.doubts),
            equivalent=bool(self.comparison.equivalent),
        )

    @property
    def mechanism_holds(self) -> bool:
        """Whether the signatures and identities hold. A version 1 report has no checks, and is trusted."""
        if self.is_version_1:
            return self.mechanism_signature.confirmed
        checks = [check for check in self.mechanism_signature.checks if check.bounded]
        holds = all(check.holds_on(check.per_seed) for check in checks)
        return bool(checks) and holds and not any(map(is_broken, (self.math_check or {}).values()))

    @property
    def is_invalid(self) -> bool:
        return self.verdict.practical == "invalid"

    @property
    def has_untrained_arm(self) -> bool:
        """Whether the idea or the baseline diverged on every seed."""
        return self.baseline.never_trained or self.idea.never_trained

    @property
    def repeats_one_pair(self) -> bool:
        """Whether both arms ignore the seed."""
        return all(arm.runs and arm.runs.ignores_seed for arm in (self.baseline, self.idea))

    @property
    def confounders(self) -> list[str]:
        return confounders(self.changes or (), self.idea.recipe, self.baseline.recipe)

    @property
    def control_arms(self) -> dict[str, ControlRecord]:
        """The controls by role. One arm can have several roles, as when it matches two measures of cost."""
        return {**self.stronger_baselines, **self.ablations}

    @property
    def stronger_baselines(self) -> dict[str, ControlRecord]:
        """The baselines that have the idea's recipe or cost, by role."""
        matched = {f"matched_{measure}": arm for measure, arm in self.matched.items()}
        arms = {"recipe": self.controls.recipe, **matched}
        return {role: arm for role, arm in arms.items() if arm}

    @property
    def ablations(self) -> dict[str, AblationRecord]:
        """The arms that are the idea with something switched off, by role."""
        components = {f"component_{name}": arm for name, arm in self.components.items()}
        switches = {f"switch_{name}": arm for name, arm in self.controls.switches.items()}
        arms = {"ablation": self.ablation, **components, **switches}
        arms |= {"mechanism": self.controls.mechanism, "rest": self.controls.rest}
        return {role: arm for role, arm in arms.items() if arm}

    @property
    def decisive_ablation(self) -> tuple[str, AblationRecord] | None:
        """The role and the arm that `worked` rests on."""
        role = "mechanism" if self.controls.mechanism else "ablation"
        return (role, self.ablations[role]) if role in self.ablations else None

    def with_controls(self, arms: Mapping[str, Any]) -> "RunRecord":
        """The record with these arms in their roles."""
        every = {**self.control_arms, **arms}

        def named(kind: str) -> dict[str, Any]:
            return {role.partition("_")[2]: arm for role, arm in every.items() if kind_of(role) == kind}

        own = {role: every.get(role) for role in ("recipe", "mechanism", "rest")}
        return self.replace(
            matched=named("matched"),
            ablation=every.get("ablation"),
            components=named("component"),
            controls=self.controls.replace(**own, switches=named("switch")),
        )

    @property
    def main_arms(self) -> dict[str, ArmRecord]:
        """`arms` without the partial ablations, which are too many for a plot of curves."""
        return {role: arm for role, arm in self.arms.items() if role == "ablation" or not is_ablation(role)}

    @property
    def arms(self) -> dict[str, ArmRecord]:
        """The baseline, the idea, and each control once, under the first role that it has."""
        arms, names = {"baseline": self.baseline, "idea": self.idea}, [self.baseline.name]
        for role, arm in self.control_arms.items():
            if arm.name not in names:
                arms[role] = arm
                names.append(arm.name)
        return arms

    @property
    def comparisons(self) -> list[tuple[ArmRecord, Comparison]]:
        """Each arm that the idea was compared with, and that comparison."""
        controls = [(arm, arm.comparison) for arm in self.arms.values() if isinstance(arm, ControlRecord)]
        return [(self.baseline, self.comparison), *controls]

    @property
    def best_reference(self) -> str | None:
        scored = {name: mean for name, mean in self.references.items() if mean is not None}
        return (max if self.higher_is_better else min)(scored, key=scored.__getitem__, default=None)

    def differences(self, arm: ArmRecord, comparison: Comparison) -> SeedValues:
        """A comparison's differences by seed, with the luck of the test examples where that is known."""
        if comparison.examples and len(arm.per_seed) == len(self.idea.per_seed):
            return self.idea.values - arm.values
        return SeedValues.of(comparison.diffs)

    def lead(self, comparison: Comparison) -> float:
        """A comparison's mean difference, positive where the idea is ahead."""
        return (comparison.delta_mean or 0.0) * (1 if self.higher_is_better else -1)


def curves_of(series: Series, name: str) -> list[list[float]]:
    """A reading's curve on each seed. A single number is a curve of one point."""
    return [row if isinstance(row, list) else [row] for row in series.get(name, ())]


def median_curve(curves: list[list[float]]) -> list[float]:
    """The pointwise median of curves, ignoring values that are not finite."""
    columns = itertools.zip_longest(*curves, fillvalue=math.nan)
    return [statistics.median(list(filter(math.isfinite, column)) or [math.nan]) for column in columns]
