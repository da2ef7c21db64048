"""How the arms were trained and tuned, and what they cost."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator

import numpy as np
from markupsafe import Markup

from bench.core.record import Json
from bench.core.text import number, settings
from bench.report.archive import CURVES, Archive
from bench.report.fields import number_at, object_at, objects_at
from bench.report.render import words
from bench.report.render.page import axes
from bench.report.render.page.chart import Dot, Line, Mark, bars, chart
from bench.report.render.page.markup import figure, section, side_by_side, tag
from bench.report.render.page.seeds import arms_legend, style_of
from bench.report.view import View

_MOST_POINTS, _MOST_LINES = 100, 8
_COSTS: dict[str, tuple[str, Callable[[float], str]]] = {
    "params": ("Parameters", lambda count: f"{count:,.0f}"),
    "flops": ("FLOPs per step", lambda flops: _scaled(flops, ("", " k", " M", " G", " T"))),
    "step_s": ("Time per step", lambda seconds: _scaled(seconds * 1e6, (" µs", " ms", " s"))),
    "memory_bytes": ("Memory", lambda size: _scaled(size, (" B", " kB", " MB", " GB"))),
}


def learning_curves(view: View, archive: Archive) -> Markup:
    curves = {role: found for role in view.roles if (found := archive.under(role, CURVES))}
    loss = {role: _averaged(curve["loss"]) for role, curve in curves.items()}
    validation = {role: (curve["validation_steps"], curve["validation"]) for role, curve in curves.items()}
    figures = side_by_side(_curves("Training loss", loss), _curves(f"Validation {view.metric}", validation))
    note = f"A bold line is the median of all seeds, and a faint one a single seed ({_MOST_LINES} at most)."
    return section("Learning curves", figures and [arms_legend(view.roles), figures, tag("p.note", note)])


def _averaged(curve: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Means over runs of steps, which keep the page small and the noise of single batches out."""
    blocks = np.array_split(np.arange(curve.shape[1]), min(curve.shape[1], _MOST_POINTS))
    with np.errstate(all="ignore"):
        means = np.stack([curve[:, block].mean(1, dtype=float) for block in blocks], 1)
    return np.array([block.mean() + 1 for block in blocks]), means


def _curves(title: str, curves: dict[str, tuple[np.ndarray, np.ndarray]]) -> Markup:
    faint: list[Mark] = []
    bold: list[Mark] = []
    medians, values = [], []
    for role, (steps, rows) in curves.items():
        median = [
            float(np.median(at[np.isfinite(at)])) if np.isfinite(at).any() else math.nan for at in rows.T
        ]
        faint += [Line(steps.tolist(), row, f"{style_of(role)}.faint") for row in rows[:_MOST_LINES].tolist()]
        bold.append(Line(steps.tolist(), median, style_of(role)))
        bold += [Dot(float(steps[-1]), median[-1], style_of(role), number(median[-1]), 3.5)] if median else []
        medians += list(filter(math.isfinite, median))
        values += rows[:_MOST_LINES].ravel().tolist()
    if not medians:
        return Markup()
    # One seed on its way to infinity must not flatten all the others.
    reach = 10 * max(map(abs, medians))
    y = axes.fitted([*medians, *(value for value in values if abs(value) <= reach)])
    x = axes.counting(math.ceil(max(steps.max(initial=1) for steps, _ in curves.values())), "step")
    return figure([title, tag("small", "log scale" * y.log)], chart(x, y, faint + bold, title))


def tuning(view: View) -> Markup:
    trials = {role: _trials(arm) for role, arm in view.roles.items()}
    every = [trial for tried in trials.values() for trial in tried]
    if not every:
        return Markup()
    splits = " and ".join(dict.fromkeys(str(trial.get("split") or "test") for trial in every))
    x = axes.fitted(map(_rate, every), "learning rate", log=True)
    y = axes.fitted(map(_mean, every), f"{splits} {view.metric}")
    worst = y.start if view.higher_is_better else y.end
    marks = [mark for role, arm in view.roles.items() for mark in _sweep(role, arm, trials[role], worst)]
    keys = [("muted.ring", "chosen")]
    keys += [("muted.faint", "other hyperparameters changed")] if any(map(_is_aside, marks)) else []
    keys += [("muted.hollow", "diverged")] if any(math.isnan(_mean(trial)) for trial in every) else []
    note = "A well-tuned arm has worse trials on both sides of its chosen learning rate."
    if len(objects_at(view.idea, "run_off")) > 1:
        note += " The choice is made in a run-off of the best trials, so it need not be the best point here."
    return section(
        "Tuning",
        arms_legend({role: arm for role, arm in view.roles.items() if trials[role]}, *keys),
        chart(x, y, marks, f"{view.metric} against learning rate, for each arm", 260),
        tag("p.note", note),
    )


def _sweep(role: str, arm: Json, trials: list[Json], worst: float) -> Iterator[Mark]:
    """The line joins the largest set of trials that differ in the learning rate alone."""
    groups = defaultdict(list)
    for trial in trials:
        groups[settings({**trial["cfg"], "lr": None})].append(trial)
    largest: list[Json] = max(groups.values(), key=len, default=[])
    joined = sorted(largest, key=_rate)
    style = style_of(role)
    yield Line(list(map(_rate, joined)), list(map(_mean, joined)), style)
    for trial in trials:
        diverged = math.isnan(_mean(trial))
        at = _rate(trial), worst if diverged else _mean(trial)
        kind = "hollow" if diverged else "" if trial in joined else "faint"
        score = "diverged" if diverged else number(_mean(trial))
        if trial["cfg"] == arm.get("best_cfg"):
            yield Dot(*at, f"{style}.ring", radius=9)
        yield Dot(*at, f"{style}.{kind}", f"{arm.get('name')}, {settings(trial['cfg'])}: {score}", 4)


def _is_aside(mark: Mark) -> bool:
    return isinstance(mark, Dot) and mark.style.endswith("faint")


def _trials(arm: Json) -> list[Json]:
    return [trial for trial in objects_at(arm, "sweep") if _rate(trial) > 0]


def _rate(trial: Json) -> float:
    return number_at(object_at(trial, "cfg"), "lr") or 0.0


def _mean(trial: Json) -> float:
    mean = number_at(trial, "mean")
    return math.nan if mean is None else mean


def cost(view: View) -> Markup:
    figures = []
    for key, (title, written) in _COSTS.items():
        unit, entries = number_at(view.baseline, key), []
        for role, arm in view.roles.items():
            if (size := number_at(arm, key)) is not None:
                factor = f" · {number(size / unit, 3)}×" if unit and role != "baseline" else ""
                entries.append((str(arm.get("name")), size, written(size) + factor, style_of(role)))
        figures.append(figure(title, bars(entries)))
    note = (
        "× is against the baseline. A step is one seed's; memory is one training call's, on one device. "
        f"{words.run_time(view)}"
    )
    drawn = side_by_side(figures)
    return section("Cost", drawn and [drawn, tag("p.note", note)])


def _scaled(value: float, units: tuple[str, ...]) -> str:
    power = min(int(math.log10(max(value, 1)) // 3), len(units) - 1)
    return number(value / 1000**power) + units[power]
