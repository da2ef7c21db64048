"""`scaling.json`: both arms at each size, as far as the study has come."""

from pathlib import Path
from typing import Annotated, Any, TypeAlias

from pydantic import Field, StrictFloat

from bench.core.record import Count, Flag, Interval, Json, Number, Record, Score
from bench.core.text import plain
from bench.report import files
from bench.report.arms import Scores
from bench.report.provenance import Device, Precision
from bench.stats.luck import Jackknife

SCALING, PAGE = "scaling.json", "scaling.html"
SCALING_VERSION = 1
SIZES = {"length": "sequence length", "width": "width", "n_train": "training examples", "epochs": "epochs"}
TITLES = SIZES | {"lr": "learning rate"}  # any other hyperparameter goes by its own name
USUAL_VALUES = {
    "lr": [3e-4, 1e-3, 3e-3, 0.01, 0.03, 0.1, 0.3],
    "layers": [1, 2, 4],
    "width": [16, 32, 64, 128],
}
Value: TypeAlias = Count | Annotated[StrictFloat, Field(allow_inf_nan=False)]
ROLES = ("baseline", "idea")
PENDING, DONE, REFUSED = "pending", "done", "refused"  # a point's statuses, besides FAILED


class Cost(Record):
    """The cost of one seed, trained alone on one device."""

    params: Count
    flops: int
    step_s: float
    step_cpu_s: float  # the host's, which other programs disturb less than the wall clock
    memory_bytes: Count | None  # None if the backend does not report it
    data_bytes: Count  # how much of that memory holds the training set

    @property
    def working_bytes(self) -> int | None:
        return None if self.memory_bytes is None else max(self.memory_bytes - self.data_bytes, 0)


class PointScore(Record):
    mean: Number
    std: Number
    per_seed: list[Score]
    diverged: list[Count] = []  # places in `per_seed`, where a stand-in is
    jackknife: Annotated[Jackknife | None, Field(exclude_if=lambda scores: scores is None)] = None

    @property
    def sample_std(self) -> float | None:
        return Scores(per_seed=self.per_seed).sample_std


class Obstacle(Record):
    """The reason why a score or a cost is missing at a point."""

    status: str  # REFUSED or FAILED
    message: str
    needed_bytes: int | None = None


class Measured(Record):
    """One arm at one size."""

    setting: Json | None = None
    rates: list[float] = []  # that each seed chose, where the rate was tuned
    score: PointScore | None = None
    cost: Cost | None = None


class Point(Record):
    value: Value
    steps: Count  # of one seed's training
    status: str = PENDING
    obstacles: list[Obstacle] = []
    arms: dict[str, Measured] = dict.fromkeys(ROLES, Measured())
    report: str | None = None  # its folder, within the study's
    practical_verdict: str | None = None
    trivial: Number = None  # the trivial predictor's score
    p_value: Number = None
    p_holm: Number = None
    warnings: list[str] = []  # the report's codes


class Lead(Record):
    """How an arm's lead changes with size. Each pair is of the smallest and largest size that was scored."""

    trend: str  # grows, holds, fades, or none where no arm is significantly ahead at either
    leader: str | None  # by role
    values: tuple[Value, Value]
    gains: tuple[Score, Score]  # the leader's, or else the idea's
    significant: tuple[Flag, Flag]
    p_value: Number  # of the change in the gain


class Sensitivity(Record):
    """How sensitive each arm is to the learning rate. Each mapping is by role."""

    rates: tuple[Value, Value]  # the lowest and the highest that were scored
    shortfall: dict[str, Score]  # how far a seed's score is from its best, on average over the rates
    best: dict[str, Score]
    steadier: str | None  # the role whose shortfall is significantly smaller
    ci95: Interval | None  # of the idea's shortfall minus the baseline's
    p_value: Number


class StudyProvenance(Record):
    study: str
    command: str
    track_version: Any
    versions: dict[str, str]
    device: Device
    precision: Precision


class Scaling(Record):
    scaling_version: int = SCALING_VERSION
    over: str
    cost_only: Flag
    track: str
    metric: str
    metric_direction: str
    judge: str = "score"
    names: dict[str, str]  # by role
    batch_size: Count
    points: list[Point]
    lead: Annotated[Lead | None, Field(exclude_if=lambda lead: lead is None)] = None
    sensitivity: Annotated[Sensitivity | None, Field(exclude_if=lambda found: found is None)] = None
    provenance: StudyProvenance

    @property
    def title(self) -> str:
        """What is varied, in words."""
        return TITLES.get(self.over, self.over)


def read_scaling(path: Path) -> Scaling:
    return Scaling.parse(files.read_versioned(path, "scaling_version", SCALING_VERSION), plain(path))
