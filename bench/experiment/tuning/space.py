"""One arm's search space, and the order in which its points are tried."""

import functools
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from bench.core.sweep import Axis, Range, Sweep
from bench.core.types import Setting

if TYPE_CHECKING:
    from bench.core.idea import Idea

RATES_IN_A_RANGE = 6
VALUES_IN_A_RANGE = 3  # besides the first, for any other hyperparameter
_MOST_DRAWS = 4096


@dataclass(frozen=True)
class Space:
    rates: tuple[float, ...]  # where the search for the learning rate starts; none if the arm takes none
    rate_is_fixed: bool
    first: Setting  # every other hyperparameter, during that search
    axes: Mapping[str, Axis]  # those of them that have further values
    # The axis that nobody declared: the kit's own weight decays, which matter little.
    minor: str | None = None

    @property
    def start(self) -> Setting:
        return {"lr": self.rates[0], **self.first} if self.rates else dict(self.first)

    @property
    def size(self) -> int | None:
        """The number of combinations, the learning rate aside; None where a range makes them endless."""
        lists = [axis for axis in self.axes.values() if not isinstance(axis, Range)]
        return math.prod(map(len, lists)) if len(lists) == len(self.axes) else None

    @functools.cached_property
    def values(self) -> dict[str, list[Any]]:
        """The values to try one by one on each axis, beginning with its first. A range gives a few."""
        found: dict[str, list[Any]] = {name: [self.first[name]] for name in self.axes}
        for name, axis in self.axes.items():
            fractions = ((at + 0.5) / VALUES_IN_A_RANGE for at in range(VALUES_IN_A_RANGE))
            for value in map(axis.at, fractions) if isinstance(axis, Range) else _spread_order(axis):
                found[name] += [value] * (value not in found[name])
        return found

    def points(self) -> Iterator[Setting]:
        """`first` and its variations."""
        return itertools.chain([self.first], self.variations())

    def variations(self) -> Iterator[Setting]:
        """The points other than `first`, so ordered that any first few are a spread-out sample."""
        seen = [dict(self.first)]
        singles = self._single_changes() if self.size is not None else iter(())
        for changes in itertools.chain(singles, self._quasi_random()):
            if len(seen) == self.size:
                return
            if (point := {**self.first, **changes}) not in seen:
                seen.append(point)
                yield point

    def first_settings(self, count: int) -> list[Setting]:
        """`start` and its first variations, at most `count` in all."""
        return [{**self.start, **point} for point in itertools.islice(self.points(), count)]

    def _single_changes(self) -> Iterator[Setting]:
        columns = [
            [{name: value} for value in _spread_order(axis) if value != self.first[name]]
            for name, axis in self.axes.items()
            if not isinstance(axis, Range)
        ]
        return filter(None, itertools.chain.from_iterable(itertools.zip_longest(*columns)))

    def _quasi_random(self) -> Iterator[Setting]:
        # Roberts' additive recurrence. SciPy's samplers would add most of a second to every start.
        root = 2.0
        for _ in range(64):
            root = (1 + root) ** (1 / (len(self.axes) + 1))
        for draw in range(1, _MOST_DRAWS):
            yield {
                name: _value_at(axis, (0.5 + draw / root**power) % 1)
                for power, (name, axis) in enumerate(self.axes.items(), start=1)
            }


def space_for(idea: "Idea", sweep: Sweep) -> Space:
    from bench.training.optimizer import uses_weight_decay  # with it comes JAX, which a program does without

    axes = {"weight_decay": sweep.weight_decay if uses_weight_decay(idea) else (0.0,), **idea.grid}
    rates = axes.pop("lr", sweep.lr)
    fixed = {name: value for name, value in idea.fixed.items() if name != "lr"}
    axes = {name: axes[name] for name in sorted(axes) if name not in fixed}
    first = {name: _first_value(name, axis, idea.defaults.get(name)) for name, axis in axes.items()}
    return Space(
        rates=(idea.fixed["lr"],) if "lr" in idea.fixed else _rates(rates),
        rate_is_fixed="lr" in idea.fixed,
        first={**first, **fixed},
        axes={name: axis for name, axis in axes.items() if isinstance(axis, Range) or len(axis) > 1},
        minor="weight_decay" if axes.get("weight_decay") == Sweep().weight_decay else None,
    )


def evenly(values: Sequence[float], count: int) -> Sequence[float]:
    """At most `count` of the values, with both ends among them where two are allowed."""
    if len(values) <= count:
        return values
    if count == 1:
        return [values[len(values) // 2]]
    return [values[round(at * (len(values) - 1) / (count - 1))] for at in range(count)]


def _rates(axis: Axis) -> tuple[float, ...]:
    if not isinstance(axis, Range):
        return axis
    span = Range(float(axis.low), float(axis.high), log=True)
    return tuple(span.at(at / (RATES_IN_A_RANGE - 1)) for at in range(RATES_IN_A_RANGE))


def _first_value(name: str, axis: Axis, default: Any) -> Any:
    if name == "weight_decay":
        return _value_at(axis, 0)
    if isinstance(axis, Range):
        is_inside = isinstance(default, int | float) and axis.low <= default <= axis.high
    else:
        is_inside = default in axis
    return default if is_inside else _value_at(axis, 0.5)


def _value_at(axis: Axis, fraction: float) -> Any:
    return axis.at(fraction) if isinstance(axis, Range) else axis[int(fraction * len(axis))]


def _spread_order(values: Sequence[Any]) -> list[Any]:
    """Both ends, then the middle, then the middles of the halves."""
    order, gaps = [0, len(values) - 1], [(0, len(values) - 1)]
    for low, high in gaps:
        if high - low > 1:
            order.append(middle := (low + high) // 2)
            gaps += [(low, middle), (middle, high)]
    return [values[at] for at in order]
