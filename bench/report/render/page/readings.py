"""A track's readings: curves such as the error against the horizon, and single figures."""

import math

from markupsafe import Markup

from bench.core.text import number
from bench.report.render import words
from bench.report.render.page import axes
from bench.report.render.page.chart import Dot, Line, Mark, chart
from bench.report.render.page.markup import figure, section, side_by_side, table, tag
from bench.report.render.page.seeds import arms_legend, style_of
from bench.report.view import View

_MOST_LINES = 8


def readings(view: View) -> Markup:
    if not view.readings.names:
        return Markup()
    best = view.best_reference
    figures = side_by_side(_curve(view, name, best) for name in view.readings.names)
    key = [("muted", f"{best}, the best reference")] if best in view.readings.references else []
    arms = {role: arm for role, arm in view.roles.items() if role in view.readings.arms}
    lines = f" A faint line is a single seed ({_MOST_LINES} at most)."
    return section(
        "Readings",
        figures and [arms_legend(arms, *key), figures],
        table(words.readings_table(view)),
        tag("p.note", words.READINGS_NOTE + (lines if figures else "")),
    )


def _curve(view: View, name: str, reference: str | None) -> Markup:
    taken = view.readings
    if (last := taken.length(name)) < 2:
        return Markup()
    steps = list(range(1, last + 1))

    def line(values: list[float], style: str) -> Line:
        return Line(steps[: len(values)], values, style)

    seeds = [
        line(row, f"{style_of(role)}.faint")
        for role, arm in taken.arms.items()
        for row in arm.rows(name)[:_MOST_LINES]
    ]
    medians = [line(arm.median(name), style_of(role)) for role, arm in taken.arms.items()]
    if reference in taken.references:
        medians.insert(0, line(taken.references[reference].median(name), "muted.bound"))
    ends: list[Mark] = [Dot(m.xs[-1], m.ys[-1], m.style, number(m.ys[-1]), 3.5) for m in medians if m.ys]
    # One seed that runs away must not flatten all the others.
    reach = 10 * max((abs(v) for median in medians for v in median.ys if math.isfinite(v)), default=0)
    y = axes.fitted(value for drawn in (*medians, *seeds) for value in drawn.ys if abs(value) <= reach)
    zero = [Line([0, last], [0, 0], "rule")] if y.start < 0 < y.end else []
    drawn = chart(axes.counting(last, taken.along), y, [*zero, *seeds, *medians, *ends], name)
    return figure([name[:1].upper() + name[1:], tag("small", "log scale" * y.log)], drawn)
