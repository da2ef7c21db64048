"""`scaling.json`: both arms at each size, as far as the study has come."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field

from bench.core.record import Json, json_safe

SCALING_VERSION = 1
SIZES = {"length": "sequence length", "width": "width", "n_train": "training examples"}
ROLES = ("baseline", "idea")
PENDING, DONE, REFUSED, FAILED = "pending", "done", "refused", "failed"


@dataclass(frozen=True)
class Cost:
    """Of one seed, trained alone on one device."""

    params: int
    flops: int
    step_s: float
    step_cpu_s: float  # the host's, which other programs disturb less than the wall clock
    memory_bytes: int | None  # where the backend tells
    data_bytes: int  # the part of that memory which holds the training set


@dataclass(frozen=True)
class Score:
    mean: float
    std: float
    per_seed: Sequence[float]


@dataclass(frozen=True)
class Obstacle:
    """Why a point lacks something."""

    status: str  # REFUSED or FAILED
    message: str
    needed_bytes: int | None = None


@dataclass(frozen=True, kw_only=True)
class Measured:
    """One arm at one size."""

    setting: Json | None = None
    score: Score | None = None
    cost: Cost | None = None


@dataclass(frozen=True, kw_only=True)
class Point:
    value: int
    steps: int  # of one seed's training
    status: str = PENDING
    obstacles: Sequence[Obstacle] = ()
    arms: Mapping[str, Measured] = field(default_factory=lambda: dict.fromkeys(ROLES, Measured()))
    report: str | None = None  # its folder, within the study's
    practical_verdict: str | None = None
    p_value: float | None = None
    p_holm: float | None = None
    warnings: Sequence[str] = ()  # the report's codes


@dataclass(frozen=True, kw_only=True)
class Scaling:
    over: str
    cost_only: bool
    track: str
    metric: str
    metric_direction: str
    names: Mapping[str, str]  # by role
    batch_size: int
    points: Sequence[Point]
    provenance: Json

    def to_dict(self) -> Json:
        return json_safe({"scaling_version": SCALING_VERSION, **asdict(self)})
