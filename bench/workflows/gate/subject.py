"""What the gate needs of the thing that is searched, whether it is a program or a JAX idea."""

import abc
import contextlib
from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.core.record import Json
from bench.experiment.arm import ArmSpec
from bench.experiment.backends.interface import Session
from bench.experiment.plan import Plan
from bench.stats.betting import Bet, Screen
from bench.training.external.snapshot import Snapshot, Trees
from bench.workflows.gate.ledger import Version
from bench.workflows.gate.shared import Stamps


class Crashed(Exception):
    """An arm could not be run at all. The message is the end of a sentence about it."""

    def __init__(self, failure: str, output: str = ""):
        super().__init__(failure)
        self.output = output


@dataclass(frozen=True)
class Observed:
    """What a backend saw of one run, besides its score."""

    seconds: float | None = None  # None where runs share a round
    failure: str = ""
    output: str = ""
    read: Collection[str] = ()


class Subject(abc.ABC):
    screen: Screen
    bet: Bet

    def stored(self, options: Json) -> Json:
        """The given options in the form in which a ledger stores them."""
        return options

    @abc.abstractmethod
    def freeze(self, scratch: Path, repo: Path | None, apart: Path) -> Snapshot:
        """The present tree, without the folder `apart`."""

    @abc.abstractmethod
    def planned(self, trees: Trees, timeout: float | None, is_ordinary: bool) -> AbstractContextManager[Plan]:
        """The plan for two versions. In an ordinary experiment, an arm that cannot start is bad input."""

    @abc.abstractmethod
    def metric(self, plan: Plan) -> tuple[str, bool]:
        """The validation metric that decides a try, and whether a higher one is better."""

    @abc.abstractmethod
    def fingerprints(self, tree: Snapshot, version: Version, names: Collection[str]) -> dict[str, str]:
        """A fingerprint of each named input, and of the inputs that always count."""

    @abc.abstractmethod
    def is_data(self, name: str, tree: Snapshot, version: Version) -> bool:
        """Whether an input is data, whose change stops a search, and not just part of the environment."""

    def shared_files(self) -> Stamps:
        """The files that all runs may write to, as they are now."""
        return {}

    def observed(self, lane: Any) -> Observed:
        return Observed()

    def guarded(self, seconds: float | None) -> AbstractContextManager[None]:
        """Raises `Crashed` for a failure or a hang of the user's code, where that runs in this process."""
        return contextlib.nullcontext()

    def objection(
        self, session: Session, specs: Sequence[ArmSpec], seeds: Sequence[int], margin: float, level: float
    ) -> str:
        """Why a candidate that won on these seeds may still not be kept. Empty if it may."""
        return ""
