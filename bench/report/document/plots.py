"""A document's plots, one by one: each has a name, its numbers, and a matplotlib drawing."""

import itertools
import math
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

from bench.core.errors import InputError, import_optional, unknown
from bench.report.document.blocks import Block, Detail, Document, Figure, Figures, Section
from bench.report.document.charts import Band, Chart, Dot, Label, Line, Mark

if TYPE_CHECKING:
    import matplotlib.figure
    import pandas

_GUIDES = ("rule", "link")  # styles that lead the eye, and stand for no measurement
_LONGEST_NAME = 60


class Datum(NamedTuple):
    series: str
    kind: str
    seed: int | None = None
    setting: str | None = None
    x: float | None = None
    y: float | None = None


@dataclass(frozen=True)
class Plot:
    """A plot with its legend, taken out of its document."""

    figure: Figure
    legend: Sequence[tuple[str, str]]

    def to_figure(self) -> "matplotlib.figure.Figure":
        import_optional("matplotlib", "A figure", "plot")
        from bench.report.document.drawing import draw

        return draw(self.figure, self.legend)

    def to_frame(self) -> "pandas.DataFrame":
        columns, rows = self.numbers()
        frame = data_frame(rows, columns)
        if "seed" in columns:  # as whole numbers, although a mean has none
            frame["seed"] = frame["seed"].astype("Int64")
        return frame

    def numbers(self) -> tuple[list[str], list[list[object]]]:
        """The columns of `Datum` that this plot fills, and a row for each point."""
        drawing = self.figure.drawing
        if isinstance(drawing, Chart):
            data = [datum for mark in drawing.marks for datum in _data(mark, drawing, dict(self.legend))]
        else:
            data = [Datum(bar.name, "bar", x=bar.size) for bar in drawing]
        filled = [
            name
            for name in Datum._fields
            if name in ("series", "kind", "x") or any(getattr(datum, name) is not None for datum in data)
        ]
        return filled, [[getattr(datum, name) for name in filled] for datum in data]


def plots_of(document: Document) -> dict[str, Plot]:
    """A document's plots by name. The default name is the plot's or its section's title, hyphenated."""
    plots: dict[str, Plot] = {}
    for plot in _plots(document.blocks, ""):
        letters = unicodedata.normalize("NFKD", plot.figure.name or plot.figure.title).lower()
        words = re.findall("[a-z0-9]+", re.sub(r"[^ -~]|'", "", letters))  # what any keyboard can type
        name = "-".join(words)[:_LONGEST_NAME] or "figure"
        numbered = (f"{name}-{number}" for number in itertools.count(2))
        plots[next(each for each in itertools.chain([name], numbered) if each not in plots)] = plot
    return plots


def named(document: Document, name: str | None) -> Plot:
    if not (plots := plots_of(document)):
        raise InputError("This result has no scores, and so no figure.")
    if name is None:
        raise InputError(f"Name a figure. Choose from: {', '.join(sorted(plots))}.")
    if not isinstance(name, str) or name not in plots:
        raise unknown("figure", name, plots)
    return plots[name]


def data_frame(rows: Iterable[Sequence[object]], columns: Sequence[str]) -> "pandas.DataFrame":
    return import_optional("pandas", "A DataFrame", "plot").DataFrame(rows, columns=columns)


def _plots(blocks: Iterable[Block], section: str) -> Iterator[Plot]:
    for block in blocks:
        match block:
            case Section(title, inner):
                yield from _plots(inner, title)
            case Detail(inner):
                yield from _plots(inner, section)
            case Figures(figures, legend):
                for figure in filter(None, figures):
                    if isinstance(figure.drawing, Chart) or any(bar.size > 0 for bar in figure.drawing):
                        yield Plot(replace(figure, title=figure.title or section), [*legend, *figure.keys])


def _data(mark: Mark, chart: Chart, legend: dict[str, str]) -> Iterator[Datum]:
    if isinstance(mark, Label) or (tag := mark.tag) is None or mark.style in _GUIDES:
        return
    colour = mark.style.partition(".")[0]
    series = tag.series or legend.get(colour) or legend.get(mark.style, colour)
    kind = tag.kind or type(mark).__name__.lower()
    for x, y in _points(mark, chart):
        y = y if tag.has_y and not chart.y.has_rows else math.nan
        yield Datum(series, kind, tag.seed, tag.setting or None, _known(x), _known(y))


def _points(mark: Line | Dot | Band, chart: Chart) -> Iterable[tuple[float, float]]:
    """A mark's points, unclipped. A mark that spans a whole axis has NaN on that axis."""
    if isinstance(mark, Dot):
        return [(mark.x, mark.y)]
    if isinstance(mark, Band):
        return [(mark.low, math.nan), (mark.high, math.nan)]
    if list(mark.ys) == [chart.y.start, chart.y.end] and mark.xs[0] == mark.xs[1]:
        return [(mark.xs[0], math.nan)]
    if list(mark.xs) == [chart.x.start, chart.x.end] and mark.ys[0] == mark.ys[1] and "bound" in mark.style:
        return [(math.nan, mark.ys[0])]
    return zip(mark.xs, mark.ys, strict=True)


def _known(value: float) -> float | None:
    return None if math.isnan(value) else float(value)
