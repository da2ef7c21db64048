"""What the two arms predict on a few test examples."""

import numpy as np
from markupsafe import Markup

from bench.core.text import number
from bench.report.archive import PREDICTIONS, SCORED, TARGETS, Archive
from bench.report.fields import list_at, object_at
from bench.report.render.page import axes
from bench.report.render.page.chart import Dot, Line, Mark, chart
from bench.report.render.page.markup import Content, figure, section, side_by_side, table, tag
from bench.report.render.page.seeds import arms_legend
from bench.report.view import View

_ROLES = ("baseline", "idea")
_MOST_SEQUENCES, _MOST_POSITIONS, _MOST_CLASSES = 2, 400, 20
_BLANKS = {" ": "␣", "\n": "↵", "\t": "⇥"}  # characters of a text that would leave their cell empty


def sample_predictions(view: View, archive: Archive) -> Markup:
    names = [TARGETS, SCORED, *(f"{role}/{PREDICTIONS}" for role in _ROLES)]
    if not all(name in archive.arrays for name in names) or not archive.arrays[SCORED].any():
        return Markup()
    targets, scored, *predicted = (archive.arrays[name] for name in names)
    values = {"target": targets, **dict(zip(_ROLES, predicted, strict=True))}
    note = f"Test examples of seed {view.seeds[0]}."
    drawn: Content
    if targets.dtype.kind in "iu":
        drawn, note = _classes(view, values, scored), f"{note} A wrong class is struck through."
    else:
        outputs = targets.size // scored.size
        note += f" This is the first of {outputs} outputs." if outputs > 1 else ""
        first = {name: array.reshape(*scored.shape, -1)[..., 0] for name, array in values.items()}
        values = {name: np.where(scored, array, np.nan) for name, array in first.items()}
        is_sequence = scored.ndim == 2 and scored.sum(1).max() > 1
        drawn = _sequences(view, values, scored) if is_sequence else _points(view, values, scored)
    return section("Sample predictions", drawn, tag("p.note", note))


def _points(view: View, values: dict[str, np.ndarray], scored: np.ndarray) -> Content:
    target, *predicted = (array[scored][:_MOST_POSITIONS].tolist() for array in values.values())
    errors = [[p - t for p, t in zip(arm, target, strict=True)] for arm in predicted]
    x = axes.fitted(target, "target", log=False)

    def drawn(title: str, heights: list[list[float]], y: axes.Axis, perfect: list[float]) -> Markup:
        marks: list[Mark] = [Line([x.start, x.end], perfect, "rule")]
        for role, arm in zip(_ROLES, heights, strict=True):
            marks += [Dot(*at, f"{role}.sample", radius=3.5) for at in zip(target, arm, strict=True)]
        return figure(title, chart(x, y, marks, f"{title} against the target"))

    y = axes.fitted([x.start, x.end, *predicted[0], *predicted[1]], log=False)
    return [
        arms_legend({role: view.roles[role] for role in _ROLES}),
        side_by_side(
            drawn("Prediction", predicted, y, [x.start, x.end]),
            drawn("Prediction minus target", errors, axes.fitted([0, *errors[0], *errors[1]]), [0, 0]),
        ),
    ]


def _sequences(view: View, values: dict[str, np.ndarray], scored: np.ndarray) -> Content:
    figures = []
    for place, example in enumerate(np.flatnonzero(scored.any(1))[:_MOST_SEQUENCES], start=1):
        positions = np.flatnonzero(scored[example])
        positions = positions[:: -(-len(positions) // _MOST_POSITIONS)]
        shown = {name: array[example, positions].tolist() for name, array in values.items()}
        marks: list[Mark] = [Line(positions.tolist(), ys, name) for name, ys in shown.items()]
        if len(positions) <= _MOST_CLASSES:
            marks += [
                Dot(position, y, name, number(y), 3)
                for name, ys in shown.items()
                for position, y in zip(positions.tolist(), ys, strict=True)
            ]
        x = axes.counting(scored.shape[1] - 1, "position")
        y = axes.fitted((value for ys in shown.values() for value in ys), log=False)
        figures.append(figure(f"Example {place}", chart(x, y, marks, "Target and predictions by position")))
    arms = {role: view.roles[role] for role in _ROLES}
    return [arms_legend(arms, ("target", "target")), side_by_side(figures)]


def _classes(view: View, values: dict[str, np.ndarray], scored: np.ndarray) -> Markup:
    labels = {-1: "n/a", **dict(enumerate(list_at(object_at(view.content, "data"), "classes")))}

    def name(index: int) -> str:
        label = str(labels.get(index, index))
        return _BLANKS.get(label, label)

    places = np.argwhere(scored)[:_MOST_CLASSES]
    target, *predicted = (array[scored].ravel()[: len(places)].tolist() for array in values.values())
    header = ["example" if scored.ndim == 1 else "example:position", *(":".join(map(str, p)) for p in places)]
    rows: list[list[Content]] = [[*header], ["target", *map(name, target)]]
    for role, classes in zip(_ROLES, predicted, strict=True):
        cells = [
            name(said) if said == true else tag("s.bad", name(said))
            for said, true in zip(classes, target, strict=True)
        ]
        rows.append([str(view.roles[role]["name"]), *cells])
    return table(rows)
