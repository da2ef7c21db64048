"""The plan of an experiment: two arms, and the backend, tuner and stopping rule that the loop is given."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from bench.core.errors import InputError, require_number
from bench.core.protocol import Protocol
from bench.experiment.tuning.given import Frozen
from bench.experiment.tuning.per_seed import EachSeed, trials_for
from bench.experiment.tuning.shared import Shared
from bench.experiment.tuning.space import Space
from bench.experiment.tuning.tuner import Choice, Tuner
from bench.experiment.tuning.v1 import BASELINE_SEEDS, WholeGrid
from bench.report.arms import kind_of
from bench.stats.comparison import ALPHA
from bench.stats.sequential import AUTO, Dropping, Look, StoppingRule

if TYPE_CHECKING:
    from bench.experiment.backends.interface import Backend

Model = TypeVar("Model")  # an arm as its backend knows it: an `Idea`, or a program
Trains = TypeVar("Trains", bound="Backend")


@dataclass(frozen=True, kw_only=True)
class Plan(Generic[Model, Trains]):
    idea: Model
    baseline: Model
    backend: Trains
    protocol: Protocol
    trials: int  # the protocol's, or as many as the arms' grids call for
    tuner: Tuner
    # The arms that are tuned in another way, by their kind and name. Without a name, all of that kind.
    other_tuners: Mapping[tuple[str, str | None], Tuner] = field(default_factory=dict)
    stopping: StoppingRule
    seed_source: Sequence[int]  # each look takes the first so many
    alpha: float = ALPHA
    dropping: Dropping | None = None
    margin: float | None = None
    effect: float | None = None
    cache: bool = True

    def __post_init__(self) -> None:
        for name, fraction in (("margin", self.margin), ("effect", self.effect)):
            if fraction is not None:
                require_number(name, fraction)
                if fraction >= 1:
                    raise InputError(
                        f"{name} is a fraction of the baseline's score, so below 1. For 5%, write 0.05."
                    )

    @property
    def seeds(self) -> tuple[int, ...]:
        """The seeds of the first look."""
        look = self.stopping.next_look(self.alpha, None)
        return self.seeds_at(look) if look else ()

    @property
    def seeds_as_asked(self) -> str | list[int]:
        """The seeds as a config spells them."""
        return "auto" if self.stopping == AUTO else list(self.seeds)

    def seeds_at(self, look: Look) -> tuple[int, ...]:
        return tuple(self.seed_source[: look.seeds])

    def tuner_for(self, role: str, name: str) -> Tuner:
        kind = kind_of(role)
        return self.other_tuners.get((kind, name)) or self.other_tuners.get((kind, None)) or self.tuner

    @property
    def frozen(self) -> list[tuple[str, str, Choice]]:
        """The kind, name and choice of each arm that keeps an earlier experiment's setting."""
        return [
            (kind, str(name), tuner.choice)
            for (kind, name), tuner in self.other_tuners.items()
            if isinstance(tuner, Frozen)
        ]


def tuning_of(protocol: Protocol, spaces: Iterable[Space]) -> dict[str, Any]:
    """The plan's `trials`, `tuner` and `other_tuners`, for arms with these search spaces."""
    trials = protocol.trials or trials_for(spaces, protocol.range_share)
    if protocol.replays_v1:
        on_fewer = {(kind, None): WholeGrid(BASELINE_SEEDS) for kind in ("baseline", "matched")}
        return {"trials": trials, "tuner": WholeGrid(), "other_tuners": on_fewer}
    if protocol.tunes_each_seed:
        return {"trials": trials, "tuner": EachSeed(trials, protocol.range_share)}
    return {"trials": trials, "tuner": Shared(trials, protocol.seeds_for_tuning, protocol.finalists)}
