"""The paired seeds: both scores of each, their differences, and the interval."""

import math
from collections.abc import Iterator, Mapping, Sequence

from bench.core.record import Interval
from bench.core.text import number, signed
from bench.core.verdict import direction
from bench.report.arms import ArmRecord, is_ablation, kind_of
from bench.report.document.blocks import Figure, Figures, Table
from bench.report.document.charts import (
    Axis,
    Chart,
    Dot,
    Label,
    Line,
    Mark,
    Tag,
    fitted_axis,
    row_axis,
    upright,
)
from bench.report.record import RunRecord
from bench.report.summary import scored
from bench.report.terms import terms_of
from bench.stats.comparison import Comparison

_MOST_LABELS = 16


def style_of(role: str) -> str:
    """An arm's colour, the same in every chart."""
    if is_ablation(role):
        return "ablation"
    return {"matched_flops": "matched-2", "matched_time": "matched-3"}.get(role, kind_of(role))


def legend_of(arms: Mapping[str, ArmRecord]) -> list[tuple[str, str]]:
    return [(style_of(role), arm.name) for role, arm in arms.items()]


def by_seed(record: RunRecord, values: Sequence[float]) -> Iterator[tuple[int | None, float]]:
    """Each value with its seed, which is unknown where there is not one value for each."""
    seeds = record.seeds if len(record.seeds) == len(values) else [None] * len(values)
    return zip(seeds, values, strict=True)


def interval_marks(
    mean: float | None, ends: Interval | None, row: float, series: str, style: str, tooltip: str
) -> Iterator[Mark]:
    if ends:
        yield Line(ends, [row, row], f"{style}.interval", tag=Tag("interval", series))
    if mean is not None:
        yield Dot(mean, row, style, tooltip, 6, tag=Tag("mean", series))


def paired_seeds(record: RunRecord) -> list[Figures]:
    arms = {"baseline": record.baseline, "idea": record.idea}
    legend = legend_of(arms)
    if any(arm.arrival.missed for arm in arms.values()):
        legend.append(("muted.hollow", "misses the target: counts as the worst"))
    elif any(arm.diverged for arm in arms.values()):
        legend.append(("muted.hollow", "diverged: counts with the worst score"))
    pairs = list(zip(record.seeds, record.baseline.per_seed, record.idea.per_seed, strict=False))
    rows = [
        [str(seed), number(baseline), number(idea), signed(idea - baseline)] for seed, baseline, idea in pairs
    ]
    table = Table([["seed", record.baseline.name, record.idea.name, "difference"], *rows])
    figures = [_scores(record, arms, pairs), _differences(record, pairs)]
    return [Figures(figures, legend, as_text=table), Figures([_against_every_arm(record)])]


def _scores(
    record: RunRecord, arms: dict[str, ArmRecord], pairs: list[tuple[int, float, float]]
) -> Figure | None:
    if not (count := len(pairs)):
        return None
    marks: list[Mark] = [Line(scores, [row, row], "link") for row, (_, *scores) in enumerate(pairs)]
    for role, arm in arms.items():
        rim = 2 * (role == "baseline")  # so that a tie shows both
        for row, (seed, baseline, idea) in enumerate(pairs):
            score, is_imputed = arm.per_seed[row], seed in (*arm.diverged, *arm.arrival.missed)
            style = f"{role}.hollow" if is_imputed else role
            radius = _radius(count) + rim * (baseline == idea)
            tag = Tag("imputed" if is_imputed else "seed", seed=seed)
            marks.append(Dot(score, row, style, f"{arm.name}, seed {seed}: {number(score)}", radius, tag=tag))
        if arm.mean is not None:
            radius = 6 + rim * (record.comparison.delta_mean == 0)
            marks.append(Dot(arm.mean, count + 1, role, f"mean: {number(arm.mean)}", radius, tag=Tag("mean")))
    x = fitted_axis([mark.x for mark in marks if isinstance(mark, Dot)], scored(record))
    shared = terms_of(record).seed_fixes
    return Figure(
        "Each seed's costs" if record.judge else "Each seed's scores",
        Chart(x, _seed_rows(record, count), marks, "Both arms' scores on each seed", _height(count)),
        f"The arms share {shared}; {direction(record.higher_is_better)}.",
        name="seeds",
    )


def _differences(record: RunRecord, pairs: list[tuple[int, float, float]]) -> Figure | None:
    comparison = record.comparison
    diffs = comparison.diffs or [idea - baseline for _, baseline, idea in pairs]
    if not (count := len(diffs)):
        return None
    x, y = _difference_axis(record, [*diffs, *(comparison.ci95 or ())]), _seed_rows(record, count)
    marks: list[Mark] = [upright(0, y, "rule")]
    series = _minus(record, record.baseline)
    for row, (seed, diff) in enumerate(by_seed(record, diffs)):
        marks.append(Line([0, diff], [row, row], "link"))
        tag = Tag("seed", series, seed)
        marks.append(Dot(diff, row, _tone(record, diff), signed(diff), _radius(count), tag=tag))
    marks += _interval(comparison, count + 1, series)
    if ends := comparison.ci95:
        note = (
            f"The bar is the {comparison.level} interval of the mean, {signed(ends[0])} to {signed(ends[1])}."
        )
    elif record.is_version_1:
        note = "A version 1 report has no interval."
    else:
        note = "These seeds are too few for an interval."
    return Figure(
        "Idea minus baseline",
        Chart(x, y, marks, "The difference on each seed, and their mean", _height(count)),
        f"{'Right' if record.higher_is_better else 'Left'} of the line, the idea is better. {note}",
        name="differences",
        keys=difference_keys(record),
    )


def _against_every_arm(record: RunRecord) -> Figure | None:
    if len(met := record.comparisons) < 2:
        return None
    x = _difference_axis(record, [value for _, each in met for value in (*each.diffs, *(each.ci95 or ()))])
    y = row_axis([""] * 2 * len(met))
    marks: list[Mark] = [upright(0, y, "rule", sparing=range(0, 2 * len(met), 2))]
    for place, (arm, comparison) in enumerate(met):
        marks.append(Label(x.start, 2 * place, f"against {arm.name}"))
        series = _minus(record, arm)
        marks += [
            Dot(diff, 2 * place + 0.7, _tone(record, diff), signed(diff), 3, tag=Tag("seed", series, seed))
            for seed, diff in by_seed(record, comparison.diffs)
        ]
        marks += _interval(comparison, 2 * place + 1.15, series)
    return Figure(
        "Against every arm",
        Chart(x, y, marks, "The idea's differences from each arm", 68 * len(met)),
        "Small dots are seeds, and each bar is the interval of their mean.",
        name="arms",
        keys=difference_keys(record),
    )


def difference_keys(record: RunRecord) -> list[tuple[str, str]]:
    mean = f"mean, {record.comparison.level} interval" if record.comparison.ci95 else "mean"
    return [("good", "idea better"), ("bad", "idea worse"), ("muted", "tie"), ("ink", mean)]


def _minus(record: RunRecord, arm: ArmRecord) -> str:
    return f"{record.idea.name} minus {arm.name}"


def _interval(comparison: Comparison, row: float, series: str) -> Iterator[Mark]:
    mean = comparison.delta_mean
    return interval_marks(mean, comparison.ci95, row, series, "ink", f"mean: {signed(mean)}")


def _difference_axis(record: RunRecord, values: list[float]) -> Axis:
    return fitted_axis([0, *values], f"difference in {record.metric}")


def _tone(record: RunRecord, diff: float) -> str:
    return "muted" if diff == 0 else "good" if (diff > 0) == record.higher_is_better else "bad"


def _seed_rows(record: RunRecord, count: int) -> Axis:
    seeds = [*record.seeds, *range(len(record.seeds), count)][:count]
    every = math.ceil(count / _MOST_LABELS)
    return row_axis([*("" if row % every else f"seed {seed}" for row, seed in enumerate(seeds)), "", "mean"])


def _height(count: int) -> int:
    return min(24 * (count + 2), 440)


def _radius(count: int) -> float:
    return 4.5 if count <= 32 else 2.5
