"""Curves of the trained arms, how they were tuned, and what they cost."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from bench.core.text import number, readable_size, settings
from bench.report.archive import CURVES, Archive
from bench.report.arms import ArmRecord, TrialRecord
from bench.report.document.blocks import Detail, Figure, Figures, Section, Table, note
from bench.report.document.charts import Bar, Chart, Dot, Line, Mark, Tag, counting_axis, fitted_axis, upright
from bench.report.figures.seeds import legend_of, style_of
from bench.report.record import RunRecord, curves_of, median_curve
from bench.report.terms import terms_of

_MOST_POINTS, _MOST_LINES = 100, 8
_REFERENCE = "muted.bound"  # the style of a reference's curve
_MARKED = "ink.bound"  # the style of a target, or of the training length
_CURVES_NOTE = (
    f"A bold line is the median of all seeds, and a faint one a single seed ({_MOST_LINES} at most)."
)
_COSTS: dict[str, tuple[Callable[[ArmRecord], float | None], Callable[[float], str]]] = {
    "Parameters": (lambda arm: arm.params, lambda count: f"{count:,.0f}"),
    "FLOPs per step": (lambda arm: arm.flops, lambda flops: _scaled(flops, ("", " k", " M", " G", " T"))),
    "Time per step": (lambda arm: arm.step_s, lambda seconds: _scaled(seconds * 1e6, (" µs", " ms", " s"))),
    "Time per run": (lambda arm: arm.seconds, lambda seconds: _scaled(seconds * 1e3, (" ms", " s"))),
    "Memory": (lambda arm: arm.memory_bytes, readable_size),
}


def learning_curves(record: RunRecord, archive: Archive) -> Section:
    kept = {style_of(role): found for role in record.main_arms if (found := archive.under(role, CURVES))}
    loss = {style: _averaged(curves["loss"]) for style, curves in kept.items()}
    validation = {
        style: (curves["validation_steps"].tolist(), curves["validation"].tolist())
        for style, curves in kept.items()
    }
    target = record.judge.target if record.judge else None
    figures = [
        _curves(record, "Training loss", "step", loss),
        _curves(record, f"Validation {record.on_scores.metric}", "step", validation, target, "validation"),
    ]
    if any(arm.diverged for arm in record.main_arms.values()):
        norms = {style: _averaged(curves["gradient_norm"]) for style, curves in kept.items()}
        figures.append(_curves(record, "Gradient norm", "step", norms))
    about = _CURVES_NOTE + " The level dashed line is the target." * (target is not None)
    return Section("Learning curves", [Figures(figures, legend_of(record.main_arms), about)])


def readings(record: RunRecord) -> Section | None:
    """A track's further metrics, for each arm and the best reference. The table gives a curve's ends."""
    if (taken := record.readings) is None:
        return None
    columns = [
        (style_of(role), arm.name, taken.arms[role])
        for role, arm in record.main_arms.items()
        if role in taken.arms
    ]
    names = dict.fromkeys(name for _, _, series in columns for name in series)
    if (best := record.best_reference) in taken.references:
        columns.append((_REFERENCE, best, taken.references[best]))
    rows, figures = [["reading", *(title for _, title, _ in columns)]], []
    for name in names:
        curves = {style: curves_of(series, name) for style, _, series in columns}
        medians = list(map(median_curve, curves.values()))
        last = max(map(len, medians))
        for point in dict.fromkeys((1, last) if last else ()):
            values = (number(median[point - 1] if point <= len(median) else None) for median in medians)
            rows.append([f"{name} at {taken.along} {point}" if last > 1 else name, *values])
        if last > 1:
            lines = {style: (range(1, last + 1), each) for style, each in curves.items()}
            title = name[:1].upper() + name[1:] + f" by {taken.along}" * bool(taken.trained_to)
            figures.append(_curves(record, title, taken.along, lines, trained_to=taken.trained_to))
    legend = [
        (style, f"{title}, the best reference" if style == _REFERENCE else title)
        for style, title, _ in columns
    ]
    legend += [(_MARKED, f"the training length, {taken.trained_to}")] if taken.trained_to else []
    about = "Readings are medians over the seeds, on test data. They do not affect the verdict."
    return Section("Readings", [Figures(figures, legend, _CURVES_NOTE), Table(rows), Detail([note(about)])])


def _averaged(curve: np.ndarray) -> tuple[list[float], list[list[float]]]:
    """Means over blocks of steps, which keep the page small and smooth the noise of single batches."""
    # Where every seed diverged early, the few steps before that are what there is to see.
    steps = int(np.flatnonzero(np.isfinite(curve).any(0)).max(initial=0)) + 1
    blocks = np.array_split(np.arange(steps), min(steps, _MOST_POINTS))
    with np.errstate(all="ignore"):
        means = np.stack([curve[:, block].mean(1, dtype=float) for block in blocks], 1)
    return [float(block.mean()) + 1 for block in blocks], means.tolist()


def _curves(
    record: RunRecord,
    title: str,
    along: str,
    arms: Mapping[str, tuple[Sequence[float], list[list[float]]]],
    target: float | None = None,
    name: str = "",
    trained_to: int | None = None,
) -> Figure | None:
    """A plot of the seeds' curves and their median. `arms` maps a style to its steps and its curves."""
    seeds, medians = [], []
    for style, (steps, curves) in arms.items():
        shown = curves[:_MOST_LINES] if style != _REFERENCE else []
        seeds += [
            Line(steps[: len(curve)], curve, f"{style}.faint", tag=Tag("seed", seed=seed))
            for seed, curve in zip(record.seeds, shown, strict=False)
        ]
        if median := median_curve(curves):
            medians.append(Line(steps[: len(median)], median, style, tag=Tag("median")))
    if not (finite := [abs(value) for line in medians for value in line.ys if math.isfinite(value)]):
        return None
    # One seed on its way to infinity must not flatten all the others.
    heights = [value for line in (*medians, *seeds) for value in line.ys if abs(value) <= 10 * max(finite)]
    y = fitted_axis(heights if target is None else [*heights, target])
    x = counting_axis(math.ceil(max(line.xs[-1] for line in medians)), along)
    zero = [Line([x.start, x.end], [0, 0], "rule")] if y.start < 0 < y.end else []
    goal = [] if target is None else [Line([x.start, x.end], [target] * 2, _MARKED, tag=Tag("level"))]
    goal += [replace(upright(trained_to, y, _MARKED), tag=None)] if trained_to else []
    ends = [Dot(line.xs[-1], line.ys[-1], line.style, number(line.ys[-1]), 3.5, tag=None) for line in medians]
    chart = Chart(x, y, [*zero, *goal, *seeds, *medians, *ends], title)
    keys = [("muted.faint", "one seed"), *[(_MARKED, "target")] * (target is not None)]
    return Figure(title, chart, name=name, keys=keys)


def tuning(record: RunRecord) -> Section | None:
    tried = {
        role: [trial for trial in arm.sweep if _rate(trial) > 0] for role, arm in record.main_arms.items()
    }
    if not (every := [trial for trials in tried.values() for trial in trials]):
        return None
    splits = " and ".join(dict.fromkeys(trial.split or "test" for trial in every))
    x = fitted_axis(map(_rate, every), "learning rate", log=True)
    y = fitted_axis(map(_mean, every), terms_of(record).selected_by or f"{splits} {record.metric}")
    worst = y.start if terms_of(record).selects_higher else y.end
    marks = [
        mark
        for role, arm in record.main_arms.items()
        for mark in _sweep(role, arm, tried[role], record.seeds, worst)
    ]
    legend = [
        *legend_of({role: arm for role, arm in record.main_arms.items() if tried[role]}),
        ("muted.ring", "chosen"),
    ]
    for variant, meaning in (("faint", "other hyperparameters changed"), ("hollow", "diverged")):
        if any(isinstance(mark, Dot) and mark.style.endswith(variant) for mark in marks):
            legend.append((f"muted.{variant}", meaning))
    about = "A well-tuned arm has worse trials on both sides of its chosen learning rate."
    if len(record.idea.run_off) > 1:
        about += " The choice is made in a run-off of the best trials, so it need not be the best point here."
    if record.idea.per_seed_cfg:
        about += " Each point is one seed's trial, and each seed makes its own choice."
    chart = Chart(x, y, marks, f"{record.metric} against learning rate, for each arm", 260)
    return Section("Tuning", [Figures([Figure("", chart)], legend, about)])


def _sweep(
    role: str, arm: ArmRecord, trials: list[TrialRecord], seeds: list[int], worst: float
) -> Iterator[Mark]:
    """An arm's trials as marks. A line joins the largest set that differ only in the learning rate."""
    groups = defaultdict[str, list[TrialRecord]](list)
    for trial in trials:
        groups[settings({**trial.cfg, "lr": None})].append(trial)
    largest: list[TrialRecord] = max(groups.values(), key=len, default=[])
    joined, style = sorted(largest, key=_rate), style_of(role)
    if not arm.per_seed_cfg:  # seeds differ in more than their rates
        yield Line(list(map(_rate, joined)), list(map(_mean, joined)), style, tag=None)
    chosen = [([seed], setting) for seed, setting in zip(seeds, arm.per_seed_cfg, strict=False)]
    for trial in trials:
        at = _rate(trial), worst if trial.mean is None else trial.mean
        variant = "hollow" if trial.mean is None else "" if trial in joined else "faint"
        score = "diverged" if trial.mean is None else number(trial.mean)
        is_chosen = (trial.seeds, trial.cfg) in chosen if chosen else trial.cfg == arm.best_cfg
        if is_chosen:
            yield Dot(*at, f"{style}.ring", radius=9, tag=None)
        kind = "diverged" if trial.mean is None else "chosen" if is_chosen else "trial"
        seed = trial.seeds[0] if chosen and trial.seeds else None
        tag = Tag(kind, arm.name, seed, settings(trial.cfg), has_y=trial.mean is not None)
        yield Dot(*at, f"{style}.{variant}", f"{arm.name}, {tag.setting}: {score}", 4, tag=tag)


def _rate(trial: TrialRecord) -> float:
    return trial.lr or 0.0


def _mean(trial: TrialRecord) -> float:
    return math.nan if trial.mean is None else trial.mean


def cost(record: RunRecord) -> Section:
    figures = []
    for title, (size_of, written) in _COSTS.items():
        unit, bars = size_of(record.baseline), []
        for role, arm in record.arms.items():
            if (size := size_of(arm)) is not None:
                factor = f" · {number(size / unit)}×" if unit and role != "baseline" else ""
                bars.append(Bar(arm.name, size, written(size) + factor, style_of(role)))
        figures.append(Figure(title, bars))
    about = "× is the ratio to the baseline. Steps are per seed; memory is per training call, on one device."
    if any(arm.per_seed_cost for arm in record.arms.values()):
        about += " Where seeds chose different architectures, a bar shows the most expensive."
    timing, device = record.timing, record.provenance.device
    if not terms_of(record).counts_steps:
        about = (
            "× is the ratio to the baseline. The time is the median of an arm's finished runs, "
            "start-up included."
        )
    elif math.isfinite(timing.total_s):
        about += (
            f" The whole experiment took {number(timing.total_s)} s on {device.count} × {device.kind}, "
            f"with {number(timing.compile_s)} s of compiling."
        )
    return Section("Cost", [Figures(figures, note=about)])


def _scaled(value: float, units: tuple[str, ...]) -> str:
    power = min(int(math.log10(min(max(value, 1), 1e300)) // 3), len(units) - 1)
    return number(value / 1000**power) + units[power]
