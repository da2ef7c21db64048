"""A scaling study as a document: the curves, and the tables behind them."""

import math
import statistics
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TypeAlias

from bench.core.text import counted, listed, number, p_text, percent, readable_size, signed, with_spread
from bench.report.document.blocks import (
    Block,
    Bullets,
    Cell,
    Code,
    Detail,
    Document,
    Figure,
    Figures,
    Header,
    Row,
    Section,
    Span,
    Table,
    note,
)
from bench.report.document.charts import Axis, Chart, Dot, Line, Mark, Tag, fitted_axis
from bench.stats.gain import GAIN
from bench.workflows.scale.rates import drift_of
from bench.workflows.scale.record import PENDING, ROLES, Cost, Point, Scaling

_Metric: TypeAlias = Callable[[Point, Cost], float | None]

_CLOSEST_TICKS = 17  # in percent of the axis, so that labels stay apart on a phone
_DRAWN: dict[str, _Metric] = {
    "Milliseconds per step": lambda point, cost: cost.step_s * 1e3,
    "Memory without data, MB": lambda point, cost: cost.working_bytes and cost.working_bytes / 1e6,
    "Seconds per training": lambda point, cost: cost.step_s * point.steps,
    "Memory, MB": lambda point, cost: cost.memory_bytes and cost.memory_bytes / 1e6,
}
_COSTLY = ("length", "width", "layers", "n_train")  # the sizes with which a power of the cost is of interest
_GROWING = {
    "training time grows": _DRAWN["Seconds per training"],
    "memory without data": _DRAWN["Memory without data, MB"],
}


def describe(study: Scaling) -> Document:
    title = f"{study.names['idea']} and {study.names['baseline']} on {study.track}, against {study.title}"
    versions = " · ".join(f"{name} {version}" for name, version in study.provenance.versions.items())
    blocks: list[Block] = [
        Header(title, "Scaling: cost only, nothing is scored" if study.cost_only else "Scaling"),
        Bullets([*_lead(study), *_sensitivity(study), *_drift(study), *_growth(study), *gaps(study)]),
        None if study.cost_only else _scores(study),
        _best_rates(study),
        None if study.over == "lr" else _costs(study),
        Detail([Section("Repeat it", [Code(study.provenance.command)]), note(versions)]),
    ]
    return Document(title, blocks)


def gaps(study: Scaling) -> Iterator[Row]:
    """A row for each value that was refused, has failed or is not measured yet."""
    for point in study.points:
        for obstacle in point.obstacles:
            text = f"At {study.over} {point.value:,}: {' '.join(obstacle.message.split())}"
            yield Row(obstacle.status.capitalize(), text, "warn")
    if waiting := ", ".join(str(point.value) for point in study.points if point.status == PENDING):
        yield Row("Unfinished", f"Not measured yet: {study.over} {waiting}.", "warn")


def _lead(study: Scaling) -> Iterator[Row]:
    if (lead := study.lead) is None:
        return
    first, last = (
        f"{percent(gain)} at {study.over} {value:,} ({'' if is_clear else 'not '}significant)"
        for value, gain, is_clear in zip(lead.values, lead.gains, lead.significant, strict=True)
    )
    trend = "No arm leads at either end. The idea's"
    if name := study.names.get(lead.leader or ""):
        is_reversed = lead.significant[1] and lead.gains[1] < 0
        trend = f"The lead of {name} {lead.trend}{', and the other arm ends ahead' * is_reversed}. Its"
    yield Row("Lead", f"{trend} gain is {first} and {last}; p = {p_text(lead.p_value)} for the change.")


def _sensitivity(study: Scaling) -> Iterator[Row]:
    if (found := study.sensitivity) is None:
        return
    outcome = (
        f"{study.names[found.steadier]} is less" if found.steadier else "Neither arm is shown to be less"
    )
    ends = f" (95% interval {' to '.join(map(signed, found.ci95))})" if found.ci95 else ""
    difference = signed(found.shortfall["idea"] - found.shortfall["baseline"])
    yield Row(
        "Sensitivity",
        f"{outcome} sensitive to the rate, from {found.rates[0]} to {found.rates[1]}. The idea's mean "
        f"shortfall minus the baseline's is {difference}{ends}, p = {p_text(found.p_value)}.",
    )
    for role in ROLES:
        best, shortfall = number(found.best[role]), number(found.shortfall[role])
        yield Row(
            study.names[role], f"A seed's best {study.metric} is {best}, and its mean shortfall {shortfall}."
        )


def _drift(study: Scaling) -> Iterator[Row]:
    """How each arm's best rate moves from the smallest size to the largest. Under muP it should stay."""
    for role in ROLES if study.over in ("width", "layers") else ():
        tuned = [(point.value, rates) for point in study.points if (rates := point.arms[role].rates)]
        if len(tuned) > 1:
            (small, first), (large, last) = tuned[0], tuned[-1]
            factor, ends = drift_of(first, last)
            # Where all seeds agree, an interval of no width would claim more than tuning resolves.
            interval = (
                f" (95% interval {' to '.join(map(number, ends))})"
                if ends and ends[1] > 1.01 * ends[0]
                else ""
            )
            change = f"From {study.over} {small:,} to {large:,}, it changes {number(factor)} times{interval}"
            yield Row("Best rate", f"{change} for {study.names[role]}.")
    edges = [f"{point.value:,}" for point in study.points if "grid_edge" in point.warnings]
    if edges and study.over in ("width", "layers"):
        yield Row(
            "Best rate", f"At {listed(edges)}, the best setting may lie beyond those that were tried.", "warn"
        )


def _best_rates(study: Scaling) -> Section | None:
    chosen = {role: [point.arms[role].rates for point in study.points] for role in ROLES}
    means = {
        role: [statistics.geometric_mean(own) if own else None for own in each]
        for role, each in chosen.items()
    }
    seeds = [
        Dot(point.value, rate, f"{role}.faint", radius=2.5, tag=Tag("seed"))
        for role in ROLES
        for point in study.points
        for rate in point.arms[role].rates
    ]
    if not (figure := _curves(study, "Best learning rate", means, seeds)):
        return None
    rows = [[study.over, *(study.names[role] for role in ROLES)]]
    rows += [
        [f"{point.value:,}", *(number(means[role][at]) for role in ROLES)]
        for at, point in enumerate(study.points)
    ]
    about = "The geometric mean of the rates that the seeds chose. A faint dot is one seed's."
    return Section(
        "Best rate", [Figures([replace(figure, name="rate")], _legend(study)), Table(rows), note(about)]
    )


def _growth(study: Scaling) -> Iterator[Row]:
    """Each arm's costs as powers of the size, between its last two points, where overheads matter least."""
    for role in ROLES if study.over in _COSTLY else ():
        costs = [(point, cost) for point in study.points if (cost := point.arms[role].cost)][-2:]
        if len(costs) < 2:
            continue
        small, large, powers = costs[0][0].value, costs[1][0].value, []
        for name, metric in _GROWING.items():
            low, high = (metric(*each) for each in costs)
            if low and high:
                power = round(math.log(high / low) / math.log(large / small), 1) + 0.0  # never -0.0
                powers.append(f"{name} as {study.over}^{power:.1f}")
        yield Row(study.names[role], f"From {small:,} to {large:,}: {', '.join(powers)}.")


def _scores(study: Scaling) -> Section:
    rows: list[list[Cell]] = [
        [study.over, *(study.names[role] for role in ROLES), "verdict", "p", "p after Holm", "warnings"]
    ]
    means: dict[str, list[float | None]] = {role: [] for role in ROLES}
    seeds = []
    for point in study.points:
        scores = {role: point.arms[role].score for role in ROLES}
        for role, score in scores.items():
            means[role].append(score.mean if score else None)
            seeds += [
                Dot(point.value, value, f"{role}.faint", radius=2.5, tag=Tag("seed"))
                for value in (score.per_seed if score else ())
            ]
        cells = (with_spread(score.mean, score.sample_std) if score else "" for score in scores.values())
        test = point.practical_verdict or point.status, p_text(point.p_value), p_text(point.p_holm)
        rows.append([Span(f"{point.value:,}", link=point.report), *cells, *test, ", ".join(point.warnings)])
    title = f"Test {study.metric}" if study.judge == "score" else study.metric[:1].upper() + study.metric[1:]
    about = (
        f"{title}, mean ± sample standard deviation over the seeds; {study.metric_direction}. "
        f"Each value is an experiment; Holm's correction is over {counted(len(study.points), 'value')}."
    )
    about += " A verdict holds only at its learning rate, and says nothing of tuned arms." * (
        study.over == "lr"
    )
    about += f" {GAIN}" * (study.lead is not None)
    figure = _curves(study, title, means, seeds, log=None, height=280)
    figure = figure and replace(figure, name="score", keys=[("muted.faint", "one seed")])
    return Section(
        "Score", [Figures([figure], _legend(study), "A faint dot is one seed."), Table(rows), note(about)]
    )


def _costs(study: Scaling) -> Section:
    titles = "params", "MFLOP/step", "ms/step", "CPU ms/step", "s/training", "memory", "without data"
    rows = [[study.over, "arm", *titles]]
    rows += [
        [f"{point.value:,}", study.names[role], *_cost_cells(point, role)]
        for role in ROLES
        for point in study.points
    ]
    figures = []
    # Epochs change no step's cost, so its curve would show the clock's noise as a trend.
    for title in ["Seconds per training"] if study.over == "epochs" else _DRAWN:
        heights = {
            role: [
                _DRAWN[title](point, cost) or None if (cost := point.arms[role].cost) else None
                for point in study.points
            ]
            for role in ROLES
        }
        figures.append(_curves(study, title, heights))
    setting = (
        "where tuning starts"
        if study.cost_only
        else "that tuning chose, or the most expensive of the seeds' choices"
    )
    about = (
        f"Costs are of one seed alone on one device ({study.provenance.device.kind}), in batches of "
        f"{study.batch_size}, at the setting {setting}. "
        "A training's time is a step's times the steps. Memory includes the training set."
    )
    return Section("Cost", [Figures(figures, _legend(study)), Table(rows), note(about)])


def _cost_cells(point: Point, role: str) -> list[str]:
    if (cost := point.arms[role].cost) is None:
        return [point.status, *[""] * 6]
    metrics = cost.flops / 1e6, cost.step_s * 1e3, cost.step_cpu_s * 1e3, cost.step_s * point.steps
    sizes = (
        "n/a" if size is None else readable_size(size) for size in (cost.memory_bytes, cost.working_bytes)
    )
    return [f"{cost.params:,}", *map(number, metrics), *sizes]


def _legend(study: Scaling) -> list[tuple[str, str]]:
    return [(role, study.names[role]) for role in ROLES]


def _curves(
    study: Scaling,
    title: str,
    heights: dict[str, list[float | None]],
    behind: Sequence[Dot] = (),
    log: bool | None = True,
    height: int = 220,
) -> Figure | None:
    sizes, marks = [point.value for point in study.points], list[Mark](behind)
    tag = Tag("mean" if behind else "")
    for role, curve in heights.items():
        marks.append(Line(sizes, [math.nan if value is None else value for value in curve], role, tag=None))
        marks += [
            Dot(size, value, role, f"{study.names[role]} at {size:,}: {number(value)}", 4, tag=tag)
            for size, value in zip(sizes, curve, strict=True)
            if value is not None
        ]
    # The axes fit the dots, since a refused size far beyond the others would squeeze them together.
    if not (dots := [mark for mark in marks if isinstance(mark, Dot)]):
        return None
    x = _size_axis(sorted({dot.x for dot in dots}), study.title)
    y = fitted_axis((dot.y for dot in dots), log=log)
    return Figure(title, Chart(x, y, marks, f"{title} against {study.over}", height))


def _size_axis(sizes: list[float], title: str) -> Axis:
    """A logarithmic axis with its ticks at the sizes that were measured."""
    span, ticks = fitted_axis(sizes, log=True), [sizes[-1]]
    for size in reversed(sizes):
        if span.place(ticks[-1]) - span.place(size) >= max(_CLOSEST_TICKS, 3.5 * len(f"{ticks[-1]:,}")):
            ticks.append(size)
    return Axis(span.start, span.end, {size: f"{size:,}" for size in ticks}, title, span.log)
