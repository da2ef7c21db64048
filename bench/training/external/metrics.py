"""A metric as the user names it, and the values that a run gave under each name."""

import math
import re
import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from bench.core.errors import InputError
from bench.core.text import listed
from bench.training.external.figures import PARAMETERS

KEPT_VALUES = 100  # of each name, unless a mean asks for more
MOST_NAMES = 200  # besides those that were asked for
NOISY_VALUES = 20
FAR, NOISY = 0.05, 0.1  # fractions of the metric, from which its last value is in doubt
_RULE = re.compile(r"(?:(min|max)|mean(\d{1,6})):\s*(.+)", re.DOTALL)


@dataclass(frozen=True)
class Series:
    """The values of one name in one run."""

    recent: Sequence[float]
    count: int = 1
    least: float = math.nan  # of those that are finite
    most: float = math.nan
    line: str = ""  # the line of output with the last value


@dataclass(frozen=True)
class Metric:
    """A name, and the rule that makes one number of its values.

    >>> Metric.parse("mean20:episodic return")
    Metric(text='mean20:episodic return', name='episodic return', extreme='', window=20)
    """

    text: str
    name: str
    extreme: str = ""  # min or max
    window: int = 1  # how many of the last values are averaged

    @classmethod
    def parse(cls, text: str) -> "Metric":
        if not (rule := _RULE.fullmatch(text)):
            return cls(text, text.strip())
        return cls(text, rule[3].strip(), rule[1] or "", int(rule[2] or 1))

    def whole_name(self, names: Iterable[str]) -> str | None:
        """The printed name that this metric means: an exact match, or the only one that ends with it.

        Raises:
            InputError: Several names end with it.
        """
        found = [name for name in names if ends_with(name, self.name)]
        if len(found) > 1 and self.name not in found:
            raise InputError(
                f"{self.name!r} matches several metrics: {listed(list(map(repr, found)))}. Give the whole "
                "name of one, or a pattern with --figure."
            )
        return self.name if self.name in found else next(iter(found), None)

    def value(self, series: Series) -> float:
        if self.extreme:
            return series.least if self.extreme == "min" else series.most
        last = series.recent[-self.window :]
        return sum(last) / len(last)

    def better_rule(self, series: Series, higher_is_better: bool) -> str:
        """The prefix to consider where the last value is noisy, or far from the best. Otherwise empty."""
        last = series.recent[-NOISY_VALUES:]
        if self.text.strip() != self.name or not all(map(math.isfinite, last)):
            return ""
        steps = [after - before for before, after in pairwise(last)]
        # A trend moves every step alike, so the noise is how far the steps lie from their median.
        if len(last) >= NOISY_VALUES // 2:
            trend = statistics.median(steps)
            noise = statistics.median(abs(step - trend) for step in steps)
            if noise > NOISY * statistics.median(map(abs, last)):
                return f"mean{NOISY_VALUES}:"
        best = series.most if higher_is_better else series.least
        return ("max:" if higher_is_better else "min:") * (abs(last[-1] - best) > FAR * abs(best))


@dataclass
class Tally:
    """Collects values by name, in bounded memory."""

    metrics: Sequence[Metric]
    series: dict[str, Series] = field(default_factory=dict)
    is_whole: bool = True  # whether it has every value of every name, and not only of `metrics`

    def add(self, name: str, value: float, line: str) -> None:
        earlier = self.series.get(name)
        if earlier is None and len(self.series) >= MOST_NAMES:
            is_wanted = is_size(name) or any(ends_with(name, metric.name) for metric in self.metrics)
            self.is_whole = False
            if not is_wanted or len(self.series) >= 2 * MOST_NAMES:
                return
        earlier = earlier or Series([], 0)
        recent, kept = earlier.recent, max([KEPT_VALUES, *(metric.window for metric in self.metrics)])
        assert isinstance(recent, list)
        recent.append(value)  # in place, since a copy for each value would make a long mean quadratic
        del recent[:-kept]
        finite = list(filter(math.isfinite, (earlier.least, earlier.most, value))) or [math.nan]
        self.series[name] = Series(recent, earlier.count + 1, min(finite), max(finite), line[:200])


def ends_with(whole: str, name: str) -> bool:
    return whole == name or whole.endswith(f" {name}")


def is_size(name: str) -> bool:
    return name.rpartition(" ")[2] in PARAMETERS


def size_among(series: Mapping[str, Series]) -> int | None:
    """The largest count of parameters, since a summary may also give those that are trained or frozen."""
    sizes = (each.recent[-1] for name, each in series.items() if is_size(name))
    return max((int(size) for size in sizes if 0 < size < 2**63 and size.is_integer()), default=None)
