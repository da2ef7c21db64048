"""Plots of when each arm's seeds reach the target, and of the idea's cost relative to the baseline's."""

import math
from collections.abc import Iterator

from bench.core.text import number
from bench.report.arms import ArmRecord
from bench.report.document.blocks import Figure, Figures, Section
from bench.report.document.charts import Axis, Chart, Dot, Line, Mark, Tag, fitted_axis, row_axis, upright
from bench.report.figures.seeds import difference_keys, interval_marks, legend_of, style_of
from bench.report.record import JudgeRecord, RunRecord
from bench.report.targets import level, unit_of


def cost_to_target(record: RunRecord) -> Section | None:
    if (judge := record.judge) is None:
        return None
    figures = [_arrivals(record, judge), _ratios(record, judge)]
    return Section("Reaching the target", [Figures(figures, legend_of(record.arms))])


def _arrivals(record: RunRecord, judge: JudgeRecord) -> Figure | None:
    if not (ends := [end for arm in record.arms.values() for end in arm.arrival.whole if end > 0]):
        return None
    fitted = fitted_axis([0, max(ends)], unit_of(judge), log=False)
    x = Axis(0, fitted.end, {at: text for at, text in fitted.ticks.items() if at >= 0}, fitted.title)
    count = len(record.seeds)
    y = Axis(-0.04 * count, 1.04 * count, {at: str(at) for at in (0, count // 2, count)})
    # The idea is drawn last, so that no control covers it.
    arms = sorted(record.arms.items(), key=lambda item: item[0] == "idea")
    marks = [mark for role, arm in arms for mark in _staircase(style_of(role), arm, record.seeds, judge)]
    return Figure(
        "Seeds that have arrived",
        Chart(x, y, marks, f"The seeds that have reached the target, against {unit_of(judge)}"),
        f"The target is {level(judge)}. Further left is better. A line ends where its arm's training does.",
        name="arrivals",
    )


def _staircase(style: str, arm: ArmRecord, seeds: list[int], judge: JudgeRecord) -> Iterator[Mark]:
    rows = zip(seeds, arm.arrival.costs(judge.steps), strict=False)
    arrived = sorted((cost, seed) for seed, cost in rows if math.isfinite(cost))
    xs = [0.0, *(cost for cost, _ in arrived for _ in range(2)), max(arm.arrival.whole, default=0.0)]
    yield Line(xs, [at // 2 for at in range(len(xs))], style, tag=None)
    for place, (cost, seed) in enumerate(arrived, 1):
        yield Dot(
            cost, place, style, f"{arm.name}, seed {seed}: {number(cost)}", 3.5, tag=Tag("seed", seed=seed)
        )


def _ratios(record: RunRecord, judge: JudgeRecord) -> Figure | None:
    idea, baseline, comparison = record.idea, record.baseline, record.comparison
    if comparison.relative_change is None or not (idea.arrival.is_reached or baseline.arrival.is_reached):
        return None
    rows = zip(record.seeds, idea.per_seed, baseline.per_seed, strict=False)
    ratios = {seed: ours / theirs for seed, ours, theirs in rows if theirs > 0}
    mean, changes = 1 + comparison.relative_change, comparison.relative_ci95
    ends, series = changes and (1 + changes[0], 1 + changes[1]), f"{idea.name} / {baseline.name}"
    x = fitted_axis(
        [1, mean, *(ends or ()), *ratios.values()], f"{unit_of(judge)}, idea / baseline", log=True
    )
    y, missed = row_axis(["seeds", "", "mean"]), {*idea.arrival.missed, *baseline.arrival.missed}
    marks: list[Mark] = [upright(1, y, "rule")]
    for at, (seed, ratio) in enumerate(ratios.items()):
        tone = ("muted" if ratio == 1 else "good" if ratio < 1 else "bad") + ".hollow" * (seed in missed)
        tag = Tag("imputed" if seed in missed else "seed", series, seed)
        marks.append(Dot(ratio, 1.3 * at / len(ratios) - 0.3, tone, f"seed {seed}: {number(ratio)}", tag=tag))
    marks += interval_marks(mean, ends, 2, series, "ink", f"geometric mean: {number(mean)}")
    note = "Left of the line, the idea reaches the target sooner."
    note += f" The bar is the {comparison.level} interval of the geometric mean." * bool(ends)
    note += " On a hollow seed, an arm misses the target." * bool(missed)
    chart = Chart(x, y, marks, "Each seed's ratio of costs")
    keys = [*difference_keys(record), ("muted.hollow", "an arm misses the target")]
    return Figure("The idea's share of the cost", chart, note, name="ratios", keys=keys)
