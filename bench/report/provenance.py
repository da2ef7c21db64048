"""A report's `provenance`: what was asked for, which code ran, and where."""

import functools
import platform
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import metadata
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import Field, WithJsonSchema

from bench.core.catalog import is_file_name
from bench.core.judge import UNITS
from bench.core.record import Count, Flag, Json, Number, Record, canonical, one_of
from bench.core.verdict import direction
from bench.version import VERSION

PARTS = ("idea", "model", "track")  # the parts of an experiment that are code
_TRACERS = ("pairedbench", "jax", "jaxlib", "flax", "optax")  # their versions affect a lowered program

Seeds: TypeAlias = Annotated[list[Count], Field(json_schema_extra={"uniqueItems": True})]
Hash: TypeAlias = Annotated[str, WithJsonSchema({"type": "string", "pattern": "^[0-9a-f]+$"})]


class Group(Record):
    """A name, with the options that go with it."""

    OPEN = True
    LENIENT = ("name",)

    name: str = ""


class SweepGroup(Group):
    OPTIONAL = ("idea", "model")

    idea: Json = {}
    model: Json = {}


class Config(Record):
    """What was asked for, under the command line's keys."""

    OPTIONAL = ("judge", "target")

    idea: Group = Group()
    model: Group = Group()
    track: Group = Group()
    protocol: Group = Group()
    sweep: SweepGroup = SweepGroup()
    seeds: Literal["auto"] | Seeds = []
    judge: Annotated[str, one_of(*UNITS), Field(exclude_if=lambda judge: judge == "score")] = "score"
    target: Annotated[Literal["baseline"] | Number, Field(exclude_if=lambda target: target is None)] = None
    match: Annotated[str, one_of("auto", "none", "params", "flops", "time", "all")] = "auto"
    ablate: Flag = False
    margin: Number = None
    effect: Number = None
    matmul: Annotated[str, one_of("highest", "high", "default")] = "highest"
    deterministic: Flag = True

    @property
    def code(self) -> dict[str, Group]:
        return dict(zip(PARTS, (self.idea, self.model, self.track), strict=True))


class FrozenArm(Record):
    role: Annotated[
        str,
        one_of(
            "baseline", "idea", "matched", "ablation", "recipe", "component", "switch", "mechanism", "rest"
        ),
    ]
    name: str


class Device(Record):
    platform: str = ""
    kind: str = ""
    count: Count = 0
    hosts: Count = 0

    @property
    def name(self) -> str:
        """The device in words, or an empty string if it is not recorded."""
        return "the CPU" if self.platform == "cpu" else self.kind and f"{self.count} × {self.kind}"


class Precision(Record):
    training: str = "float32"
    matmul: str = ""
    deterministic: Flag = True
    signatures: str = "float64"


class External(Record):
    """Arms that are the user's own programs or functions, and what was asked of them."""

    OPTIONAL = (
        *("select_direction", "ranges", "replacements", "figure", "read", "share"),
        *("patch", "inputs", "untracked", "from_gate"),
    )

    kind: Annotated[str, one_of("command", "function")]
    baseline: str  # a command with its placeholders, or a function's name
    idea: str
    against: str | None = None  # the commit in which the baseline ran
    diff: list[str] = []  # the working tree against that, a line for each file
    select: str
    select_direction: Annotated[str, one_of(direction(False), direction(True))] = ""  # empty: the score's
    lr: list[float] = []  # none, one that is fixed, or the ends of the range
    grid: dict[str, list[Any]] = {}
    timeout: Number = None
    watch: list[str] = []
    ignore: list[str] = []
    ranges: dict[str, Json] = {}  # the keys of the grid that have a `low` and a `high` for a list
    replacements: list[str] = []
    figure: dict[str, str] = {}
    read: list[str] = []
    share: list[str] = []
    patch: str = ""  # from `against` to the working tree
    inputs: dict[str, list[str]] = {}  # by role, the files of the tree that its runs read
    untracked: list[str] = []  # the inputs that are in no revision, and so the same in both arms
    # Whether the arms are a gate's first and last incumbent, which `diff` then compares.
    from_gate: Flag = False


class Provenance(Record):
    """What was run and where."""

    OPTIONAL = ("object_hashes", "program_hashes", "ablate_on_win", "external", "repeated_trials")

    experiment: Hash = ""
    config: Config = Config()
    ablate_on_win: Flag = False  # `ablate` was left open, where the config can only say false
    python_objects: list[Annotated[str, one_of(*PARTS)]] = []
    command: str | None = None
    frozen: list[FrozenArm] = []
    # Whether the trials are those of an older report, which `rerun` ran again.
    repeated_trials: Annotated[Flag, Field(exclude_if=lambda repeated: not repeated)] = False
    track_version: Annotated[Any, WithJsonSchema({"type": "integer"})] = None
    idea_source_hash: Hash = ""
    model_source_hash: Hash = ""
    track_source_hash: Hash = ""
    file_hashes: dict[str, Hash] = {}
    object_hashes: dict[str, Hash] = {}
    program_hashes: dict[str, Hash] = {}
    versions: dict[str, str] = {}
    device: Device = Device()
    precision: Precision = Precision()
    external: Annotated[External | None, Field(exclude_if=lambda external: external is None)] = None

    @property
    def source_hashes(self) -> dict[str, str]:
        hashes = self.idea_source_hash, self.model_source_hash, self.track_source_hash
        return dict(zip(PARTS, hashes, strict=True))

    @property
    def programs_are_comparable(self) -> bool:
        """Whether unchanged code would lower to the same programs here as it did then."""
        here = installed_versions()
        return bool(self.program_hashes) and all(self.versions.get(name) == here[name] for name in _TRACERS)

    @property
    def has_older_search(self) -> bool:
        """Whether another release proposed the trials. This release might propose different ones."""
        return self.repeated_trials or self.versions.get("pairedbench") != VERSION

    @property
    def loaded_code(self) -> dict[str, Group]:
        """The parts that the kit loads by name. A command finds its own files."""
        return {} if self.external else self.config.code

    @property
    def commands(self) -> list[str]:
        """What running the experiment again would execute besides the kit's own models, line by line."""
        if not (own := self.external):
            return []
        values = [f"with {key} in {axis}" for key, axis in (own.grid | own.ranges).items()]
        return [
            own.baseline,
            own.idea,
            *values,
            *(f"with the replacement {text}" for text in own.replacements),
            *(f"with {name} read by the pattern {pattern}" for name, pattern in own.figure.items()),
            *(f"with metrics read from {path}" for path in own.read),
            *(f"with all runs allowed to write to {path}" for path in own.share),
            *[f"with the baseline at commit {own.against}"] * bool(own.against),
        ]

    @property
    def is_of_functions(self) -> bool:
        """Whether the arms were Python functions, which no report holds."""
        return self.external is not None and self.external.kind != "command"

    def is_users(self, part: str) -> bool:
        """Whether the idea, the model or the track was the user's own, and not built in."""
        if self.external:
            return part != "track"
        return part in self.python_objects or is_file_name(self.config.code[part].name)

    def is_repeated_by(self, later: "Provenance") -> bool:
        """Whether `later` describes the same experiment.

        An upgrade between the two changes the fingerprint, so the request and the user's own source are
        compared instead.
        """
        if self.experiment == later.experiment or self.programs_are_comparable:
            return self.experiment == later.experiment
        return bool(self.experiment) and self._request() == later._request()

    def _request(self) -> str:
        own = [
            self.file_hashes.get(part) or (self.source_hashes[part], self.object_hashes.get(part))
            for part in filter(self.is_users, PARTS)
        ]
        return canonical([self.config, self.frozen, own])


@dataclass(frozen=True)
class Change:
    """A difference between what a report recorded and what is there now."""

    what: str
    saved: Any
    now: Any


def changed(what: str, saved: Any, now: Any) -> Iterator[Change]:
    if saved != now:
        yield Change(what, saved, now)


@functools.cache
def installed_versions() -> dict[str, str]:
    libraries = {name: metadata.version(name) for name in (*_TRACERS[1:], "numpy", "scipy")}
    return {"pairedbench": VERSION, "python": platform.python_version(), **libraries}
