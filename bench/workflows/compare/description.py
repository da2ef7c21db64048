"""A comparison's statistics as the rows of a document, for `compare` and `audit` alike."""

from collections.abc import Callable, Iterator

from bench.core.record import Interval
from bench.core.text import number, signed
from bench.report.document.blocks import Row
from bench.stats.comparison import Comparison


def statistics_rows(comparison: Comparison) -> Iterator[Row]:
    def between(interval: Interval | None, written: Callable[[float], str]) -> str:
        return f", {comparison.level} interval [{', '.join(map(written, interval))}]" if interval else ""

    difference = f"{_signed(comparison.delta_mean)} (idea minus baseline)"
    yield Row("difference", difference + between(comparison.ci95, _signed))
    if comparison.ratio is not None:
        change = f"{_percent(comparison.ratio - 1)} in the geometric mean"
        yield Row("relative", change + between(comparison.relative_ci95, _percent))
    is_paired = comparison.n_pairs is not None
    test = (
        f"{'exact' if comparison.p_exact else 'sampled'} {'sign-flip' if is_paired else 'permutation'} test"
    )
    luck = comparison.examples
    yield Row(
        "p-value",
        f"{comparison.p_value:.5g} ({test}{', with the luck of the examples' * bool(luck)}, two-sided)",
    )
    if luck:
        alone = (
            f"alone, p is {luck.p_seeds:.3g} over the seeds and {luck.p_examples:.3g} over the test examples"
        )
        yield Row("limited by", f"the {luck.limited_by}; {alone}")
    if comparison.p_holm is not None:
        yield Row("p after Holm", f"{comparison.p_holm:.5g}")
    if is_paired:
        yield Row("idea wins", f"{comparison.idea_wins} of {comparison.n_pairs} seeds")
    else:
        yield Row("idea wins", f"{comparison.probability_of_improvement:.0%} of all pairs of runs")
    if comparison.mde80 is not None:
        yield Row("detectable", f"{number(comparison.mde80)} with 80% power")
    if comparison.margin is not None:
        shown = "shown" if comparison.equivalent else "not shown"
        yield Row("equivalence", f"{shown} within {100 * comparison.margin:g}% of the baseline's mean")
        yield Row("no worse", f"{'shown' if comparison.no_worse else 'not shown'}, with that margin")


def _signed(value: float | None) -> str:
    return signed(value, 4)


def _percent(fraction: float) -> str:
    return f"{fraction:+.1%}"
