"""`scaling.html`: the curves, and the tables behind them."""

import math
from collections.abc import Callable

from markupsafe import Markup

from bench.core.text import link_to, number
from bench.report.files import PAGE
from bench.report.render.page import axes, markup
from bench.report.render.page.chart import Dot, Line, Mark, chart
from bench.report.render.page.markup import Content, figure, legend, section, side_by_side, table, tag
from bench.workflows.scale import words
from bench.workflows.scale.record import ROLES, SIZES, Cost, Point, Scaling

_CLOSEST_TICKS = 17  # in percent of the axis, so that labels stay apart on a phone
_COSTS: dict[str, Callable[[Point, Cost], float]] = {
    "Milliseconds per step": lambda point, cost: cost.step_s * 1e3,
    "Memory without data, MB": lambda point, cost: (words.working_bytes(cost) or math.nan) / 1e6,
    "Seconds per training": lambda point, cost: cost.step_s * point.steps,
    "Memory, MB": lambda point, cost: (cost.memory_bytes or math.nan) / 1e6,
}


def as_document(record: Scaling) -> str:
    key = legend((role, record.names[role]) for role in ROLES)
    lines = [(label, text, "") for label, text in words.growth(record)]
    lines += [(label, text, "warn") for label, text in words.gaps(record)]
    costs = side_by_side(_cost(record, title, of) for title, of in _COSTS.items())
    versions = " · ".join(f"{name} {version}" for name, version in record.provenance["versions"].items())
    return str(
        markup.document(
            words.title(record),
            tag(
                "header",
                tag("p.setup", "Scaling: cost only, nothing is scored" if record.cost_only else "Scaling"),
                tag("h1", words.title(record)),
                [
                    tag(f"p.{'warning' if tone else ''}", tag("b", label), ". ", text)
                    for label, text, tone in lines
                ],
            ),
            None if record.cost_only else _scores(record, key),
            section(
                "Cost",
                costs and [key, costs],
                table(words.cost_table(record)),
                tag("p.note", words.cost_note(record)),
            ),
            section("Repeat it", tag("pre", record.provenance["command"])),
            tag("footer", versions),
        )
    )


def _scores(record: Scaling, key: Markup) -> Markup:
    scores = {role: [point.arms[role].score for point in record.points] for role in ROLES}
    means = {role: [score.mean if score else math.nan for score in scores[role]] for role in ROLES}
    seeds = [
        Dot(point.value, value, f"{role}.faint", radius=2.5)
        for role in ROLES
        for point, score in zip(record.points, scores[role], strict=True)
        for value in (score.per_seed if score else ())
    ]
    header, *rows = ([cell.replace(" ± ", "\xa0±\xa0") for cell in row] for row in words.score_table(record))
    linked: list[list[Content]] = [
        [tag("a", row[0], href=link_to(point.report, PAGE)) if point.report else row[0], *row[1:]]
        for point, row in zip(record.points, rows, strict=True)
    ]
    drawn = _curves(record, f"Test {record.metric}", means, seeds, log=None, height=280)
    note = f"{words.score_note(record)} A faint dot is one seed, and a size in the table opens its report."
    return section("Score", drawn and [key, drawn], table([header, *linked]), tag("p.note", note))


def _cost(record: Scaling, title: str, of: Callable[[Point, Cost], float]) -> Markup:
    def at(point: Point, role: str) -> float:
        return of(point, cost) if (cost := point.arms[role].cost) else math.nan

    return _curves(record, title, {role: [at(point, role) for point in record.points] for role in ROLES}, [])


def _curves(
    record: Scaling,
    title: str,
    heights: dict[str, list[float]],
    behind: list[Dot],
    log: bool | None = True,
    height: int = 220,
) -> Markup:
    every = [value for curve in heights.values() for value in curve if math.isfinite(value)]
    if not every:
        return Markup()
    sizes = [point.value for point in record.points]
    marks: list[Mark] = [*behind]
    for role, curve in heights.items():
        marks.append(Line(sizes, curve, role))
        marks += [
            Dot(size, value, role, f"{record.names[role]} at {size:,}: {number(value)}", 4)
            for size, value in zip(sizes, curve, strict=True)
            if math.isfinite(value)
        ]
    y = axes.fitted([*every, *(dot.y for dot in behind)], log=log)
    # A refused size far beyond the others would squeeze them together.
    measured = sorted({mark.x for mark in marks if isinstance(mark, Dot)})
    drawn = chart(
        _size_axis(list(map(int, measured)), SIZES[record.over]),
        y,
        marks,
        f"{title} against {record.over}",
        height,
    )
    return figure([title, tag("small", "log scale" * y.log)], drawn)


def _size_axis(sizes: list[int], title: str) -> axes.Axis:
    """With its ticks at the sizes that were measured."""
    span = axes.fitted(sizes, log=True)
    ticks = [sizes[-1]]
    for size in reversed(sizes):
        if span.place(ticks[-1]) - span.place(size) >= max(_CLOSEST_TICKS, 3.5 * len(f"{ticks[-1]:,}")):
            ticks.append(size)
    return axes.Axis(span.start, span.end, {size: f"{size:,}" for size in ticks}, title, log=True)
