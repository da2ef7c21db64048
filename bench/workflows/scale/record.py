"""`scaling.json`: both arms at each size, as far as the study has come."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from bench.core.record import Count, Flag, Json, Number, Record, Score
from bench.core.text import plain
from bench.report import files
from bench.report.arms import Scores
from bench.report.provenance import Device, Precision
from bench.stats.luck import Jackknife

SCALING, PAGE = "scaling.json", "scaling.html"
SCALING_VERSION = 1
SIZES = {"length": "sequence length", "width": "width", "n_train": "training examples", "epochs": "epochs"}
ROLES = ("baseline", "idea")
PENDING, DONE, REFUSED = "pending", "done", "refused"  # a point's statuses, besides FAILED


class Cost(Record):
    """Of one seed, trained alone on one device."""

    params: Count
    flops: int
    step_s: float
    step_cpu_s: float  # the host's, which other programs disturb less than the wall clock
    memory_bytes: Count | None  # where the backend tells
    data_bytes: Count  # how much of that memory holds the training set

    @property
    def working_bytes(self) -> int | None:
        return None if self.memory_bytes is None else max(self.memory_bytes - self.data_bytes, 0)


class PointScore(Record):
    mean: Number
    std: Number
    per_seed: list[Score]
    jackknife: Annotated[Jackknife | None, Field(exclude_if=lambda scores: scores is None)] = None

    @property
    def sample_std(self) -> float | None:
        return Scores(per_seed=self.per_seed).sample_std


class Obstacle(Record):
    """Why a point lacks something."""

    status: str  # REFUSED or FAILED
    message: str
    needed_bytes: int | None = None


class Measured(Record):
    """One arm at one size."""

    setting: Json | None = None
    score: PointScore | None = None
    cost: Cost | None = None


class Point(Record):
    value: Count
    steps: Count  # of one seed's training
    status: str = PENDING
    obstacles: list[Obstacle] = []
    arms: dict[str, Measured] = dict.fromkeys(ROLES, Measured())
    report: str | None = None  # its folder, within the study's
    practical_verdict: str | None = None
    p_value: Number = None
    p_holm: Number = None
    warnings: list[str] = []  # the report's codes


class Lead(Record):
    """Each pair is of the smallest and the largest size that was scored."""

    trend: str  # grows, holds, fades, or none where no arm is significantly ahead at either
    leader: str | None  # by role
    values: tuple[Count, Count]
    gains: tuple[Score, Score]  # the leader's, or else the idea's
    significant: tuple[Flag, Flag]
    p_value: Number  # of the change in the gain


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
    provenance: StudyProvenance


def read_scaling(path: Path) -> Scaling:
    return Scaling.parse(files.read_versioned(path, "scaling_version", SCALING_VERSION), plain(path))
