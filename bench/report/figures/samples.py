"""What the two arms predict on a few test examples."""

import numpy as np

from bench.core.text import number
from bench.report.archive import PREDICTIONS, SCORED, TARGETS, Archive
from bench.report.document.blocks import Cell, Figure, Figures, Section, Span, Table, note
from bench.report.document.charts import Axis, Chart, Dot, Line, Mark, counting_axis, fitted_axis
from bench.report.figures.seeds import legend_of
from bench.report.record import RunRecord

_ROLES = ("baseline", "idea")
_MOST_SEQUENCES, _MOST_POSITIONS, _MOST_CLASSES = 2, 400, 20
_BLANKS = {" ": "␣", "\n": "↵", "\t": "⇥"}  # characters of a text that would leave their cell empty


def sample_predictions(record: RunRecord, archive: Archive) -> Section | None:
    names = [TARGETS, SCORED, *(f"{role}/{PREDICTIONS}" for role in _ROLES)]
    if not all(name in archive.arrays for name in names) or not archive.arrays[SCORED].any():
        return None
    targets, scored, *predicted = (archive.arrays[name] for name in names)
    values = {"target": targets, **dict(zip(_ROLES, predicted, strict=True))}
    about = f"Test examples of seed {record.seeds[0]}."
    if targets.dtype.kind in "iu":
        return Section("Sample predictions", [_classes(record, values, scored), note(about)])
    outputs = targets.size // scored.size
    about += f" This is the first of {outputs} outputs." if outputs > 1 else ""
    first = {name: array.reshape(*scored.shape, -1)[..., 0] for name, array in values.items()}
    values = {name: np.where(scored, array, np.nan) for name, array in first.items()}
    draw = _sequences if scored.ndim == 2 and scored.sum(1).max() > 1 else _points
    return Section("Sample predictions", [draw(record, values, scored, about)])


def _points(record: RunRecord, values: dict[str, np.ndarray], scored: np.ndarray, about: str) -> Figures:
    target, *predicted = (array[scored][:_MOST_POSITIONS].tolist() for array in values.values())
    errors = [[p - t for p, t in zip(arm, target, strict=True)] for arm in predicted]
    x = fitted_axis(target, "target", log=False)

    def drawn(title: str, heights: list[list[float]], y: Axis, perfect: list[float]) -> Figure:
        marks: list[Mark] = [Line([x.start, x.end], perfect, "rule")]
        for role, arm in zip(_ROLES, heights, strict=True):
            marks += [Dot(*at, f"{role}.sample", radius=3.5) for at in zip(target, arm, strict=True)]
        return Figure(title, Chart(x, y, marks, f"{title} against the target"))

    y = fitted_axis([x.start, x.end, *predicted[0], *predicted[1]], log=False)
    figures = [
        drawn("Prediction", predicted, y, [x.start, x.end]),
        drawn("Prediction minus target", errors, fitted_axis([0, *errors[0], *errors[1]]), [0, 0]),
    ]
    return Figures(figures, legend_of({role: record.arms[role] for role in _ROLES}), about)


def _sequences(record: RunRecord, values: dict[str, np.ndarray], scored: np.ndarray, about: str) -> Figures:
    figures = []
    for place, example in enumerate(np.flatnonzero(scored.any(1))[:_MOST_SEQUENCES], start=1):
        positions = np.flatnonzero(scored[example])
        positions = positions[:: -(-len(positions) // _MOST_POSITIONS)]
        shown = {name: array[example, positions].tolist() for name, array in values.items()}
        marks: list[Mark] = [Line(positions.tolist(), ys, name) for name, ys in shown.items()]
        if len(positions) <= _MOST_CLASSES:
            marks += [
                Dot(position, y, name, number(y), 3, tag=None)
                for name, ys in shown.items()
                for position, y in zip(positions.tolist(), ys, strict=True)
            ]
        x = counting_axis(scored.shape[1] - 1, "position")
        y = fitted_axis((value for ys in shown.values() for value in ys), "output", log=False)
        figures.append(Figure(f"Example {place}", Chart(x, y, marks, "Target and predictions by position")))
    legend = [*legend_of({role: record.arms[role] for role in _ROLES}), ("target", "target")]
    return Figures(figures, legend, about)


def _classes(record: RunRecord, values: dict[str, np.ndarray], scored: np.ndarray) -> Table:
    labels = {-1: "n/a", **dict(enumerate((record.data and record.data.classes) or ()))}

    def name(index: int) -> str:
        label = str(labels.get(index, index))
        return _BLANKS.get(label, label)

    places = np.argwhere(scored)[:_MOST_CLASSES]
    target, *predicted = (array[scored].ravel()[: len(places)].tolist() for array in values.values())
    header = ["example" if scored.ndim == 1 else "example:position", *(":".join(map(str, p)) for p in places)]
    rows: list[list[Cell]] = [[*header], ["target", *map(name, target)]]
    for role, classes in zip(_ROLES, predicted, strict=True):
        cells = [
            name(said) if said == true else Span(name(said), "bad.struck")
            for said, true in zip(classes, target, strict=True)
        ]
        rows.append([record.arms[role].name, *cells])
    return Table(rows)
