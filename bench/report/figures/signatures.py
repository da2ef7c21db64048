"""Each signature on every trained seed, against its bounds and the baseline."""

import math
from dataclasses import replace

from bench.core.text import number
from bench.report import summary
from bench.report.document.blocks import Cell, Detail, Figure, Figures, Section, Span, Table, note
from bench.report.document.charts import Axis, Band, Chart, Dot, Mark, Tag, fitted_axis, row_axis, upright
from bench.report.figures.seeds import by_seed
from bench.report.record import CheckRecord, RunRecord


def signatures(record: RunRecord) -> Section:
    checks = record.mechanism_signature.checks
    role, arm = record.decisive_ablation or ("", record.baseline)
    is_shown = arm.name != record.baseline.name and any(role in check.controls_per_seed for check in checks)
    ablation = role if is_shown else None
    about = "A dot is a trained seed. The shaded range is what the claim allows."
    rows: list[list[Cell]] = [["signature", "bound", "idea", "baseline", *["ablation"] * is_shown, ""]]
    for check in checks:
        spans = map(summary.span, _measured(check, ablation).values())
        rows.append([check.name, summary.bounds(check), *spans, _result(check)])
    # Version 1 has no checks, but measurements under any names.
    recorded = record.mechanism_signature.extras if record.is_version_1 else {}
    facts = [[name, _fact(value)] for name, value in {**recorded, **(record.math_check or {})}.items()]
    return Section(
        "Signatures",
        [
            Figures(
                [_figure(record, check, _measured(check, ablation)) for check in checks],
                note=about * any(check.bounded for check in checks),
            ),
            Table(rows),
            *(note(f"{check.name}: {check.note}.") for check in checks if check.note),
            Detail([Table([["recorded" if recorded else "checked before training", "value"], *facts])]),
        ],
    )


def _result(check: CheckRecord) -> Span:
    if check.confirmed is None:
        return Span("observed", "muted.pill")
    if not check.confirmed:
        return Span("fails", "bad.pill")
    return Span("holds in both", "warn.pill") if check.distinguishes is False else Span("holds", "good.pill")


def _measured(check: CheckRecord, ablation: str | None) -> dict[str, list[float]]:
    arms = {"idea": check.per_seed or [], "baseline": check.baseline_per_seed or []}
    return arms | ({"ablation": check.controls_per_seed.get(ablation, [])} if ablation else {})


def _figure(record: RunRecord, check: CheckRecord, measured: dict[str, list[float]]) -> Figure:
    low, high = check.low, check.high
    bounds = [bound for bound in (low, high) if bound is not None]
    x, y = (
        _axis([*bounds, *(value for values in measured.values() for value in values)]),
        row_axis(list(measured)),
    )
    marks: list[Mark] = [
        replace(upright(bound, y, "good.bound"), tag=Tag(end, "bound"))
        for end, bound in (("low", low), ("high", high))
        if bound is not None
    ]
    if bounds:
        ends = x.start if low is None else low, x.end if high is None else high
        marks.insert(0, Band(*ends, "good", tag=None))
    for row, (role, values) in enumerate(measured.items()):
        # Seeds fan out a little, since many measure the same.
        offsets = (0.5 * ((place + 0.5) / len(values) - 0.5) for place in range(len(values)))
        arms = {**record.arms, **({"ablation": found[1]} if (found := record.decisive_ablation) else {})}
        name = arms[role].name
        marks += [
            Dot(value, row + offset, role, number(value), 4, tag=Tag("seed", name, seed))
            for (seed, value), offset in zip(by_seed(record, values), offsets, strict=True)
        ]
    chart = Chart(x, y, marks, f"{check.name} on each seed of each arm", 42 * len(measured))
    return Figure(check.name, chart, badge=_result(check), keys=[("good", "what the claim allows")])


def _axis(values: list[float]) -> Axis:
    """An axis for a signature. Errors of 0, 1e-15 and 1 need a log scale, so 0 gets a place at its start."""
    finite = list(filter(math.isfinite, values))
    positive = [value for value in finite if value > 0]
    if not positive or min(finite) != 0 or not (wide := fitted_axis(positive)).log:
        return fitted_axis(finite)
    start = max(wide.start * (wide.start / wide.end) ** 0.2, 1e-307)
    return Axis(start, wide.end, {start: "0", **wide.ticks}, log=True)


def _fact(value: object) -> str:
    return number(value) if isinstance(value, float) else f"{value!s:.300}"
