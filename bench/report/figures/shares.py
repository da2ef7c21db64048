"""Each component's share of the gain."""

from bench.report.document.blocks import Figure, Figures, Section
from bench.report.document.charts import Chart, Label, Mark, fitted_axis, row_axis, upright
from bench.report.figures.seeds import interval_marks
from bench.report.record import RunRecord
from bench.report.shares import ALL_OFF, INTERACTION, components_table, share_text, shares_of

_ABOUT = (
    "A share is the part of the idea's gain that is lost with only that component off. The interaction is "
    "what all of them take away together, less the sum of their shares. It is negative where they need each "
    "other, and positive where one can stand in for another."
)


def components(record: RunRecord) -> Section:
    return Section("Components", [Figures([_shares(record)], note=_ABOUT), components_table(record)])


def _shares(record: RunRecord) -> Figure | None:
    if not (shares := shares_of(record)):
        return None
    values = [100 * value for _, share, ends in shares for value in (share, *(ends or ()))]
    x, y = fitted_axis([0, 100, *values], "share of the gain, %"), row_axis([""] * 2 * len(shares))
    labels = range(0, 2 * len(shares), 2)
    marks: list[Mark] = [upright(at, y, "rule", sparing=labels) for at in (0, 100)]
    for row, (name, share, ends) in zip(labels, shares, strict=True):
        style = {INTERACTION: "muted", ALL_OFF: "ink"}.get(name, "ablation")
        percents = ends and (100 * ends[0], 100 * ends[1])
        marks.append(Label(x.start, row, name))
        marks += interval_marks(100 * share, percents, row + 0.85, name, style, share_text(share, ends))
    chart = Chart(x, y, marks, "Each component's share of the gain", 48 * len(shares))
    return Figure("Shares of the gain", chart, "Each bar is a 95% interval.", name="components")
