"""Each signature on every trained seed, against its bounds and the baseline."""

import math

from markupsafe import Markup

from bench.core.record import Json
from bench.core.text import number
from bench.report.fields import number_at, object_at, scores_at
from bench.report.render import words
from bench.report.render.page import axes
from bench.report.render.page.chart import Band, Dot, Mark, chart, upright
from bench.report.render.page.markup import figure, section, side_by_side, table, tag
from bench.report.view import View

_ROWS = {"idea": "per_seed", "baseline": "baseline_per_seed"}
_TONES = {"holds": "good", "holds in both": "warn", "fails": "bad"}


def signatures(view: View) -> Markup:
    claim = view.mechanism.get("prediction")
    bounded = any(number_at(check, end) is not None for check in view.checks for end in ("low", "high"))
    # Version 1 has no checks, but measurements under any names.
    written = {} if view.content["bench_version"] > 1 else view.mechanism
    facts = {**written, **object_at(view.content, "math_check")}
    rows = [[name, _fact(value)] for name, value in facts.items() if name != "prediction"]
    return section(
        "Signatures",
        tag("p.claim", f"The claim: {claim}") if claim else None,
        side_by_side(map(_check, view.checks)),
        tag("p.note", "A dot is a trained seed. The shaded range is what the claim allows.")
        if bounded
        else None,
        table([["recorded" if written else "checked before training", "value"], *rows]) if rows else None,
    )


def _check(check: Json) -> Markup:
    measured = {role: scores_at(check, key) for role, key in _ROWS.items()}
    low, high = number_at(check, "low"), number_at(check, "high")
    bounds = [bound for bound in (low, high) if bound is not None]
    x, y = _axis([*bounds, *measured["idea"], *measured["baseline"]]), axes.rows(list(_ROWS))
    marks: list[Mark] = [upright(bound, y, "good.bound") for bound in bounds]
    if bounds:
        marks.insert(0, Band(x.start if low is None else low, x.end if high is None else high, "good"))
    for row, (role, values) in enumerate(measured.items()):
        # Seeds fan out a little, since many measure the same.
        offsets = (0.5 * ((place + 0.5) / len(values) - 0.5) for place in range(len(values)))
        marks += [Dot(v, row + offset, role, number(v), 4) for v, offset in zip(values, offsets, strict=True)]
    result, name = words.check_result(check), str(check.get("name"))
    note = f"Bound: {words.bounds(check)}. Idea: {words.span(check, 'per_seed')}. "
    note += f"Baseline: {words.span(check, 'baseline_per_seed')}."
    note += f" Note: {check['note']}." if check.get("note") else ""
    return figure(
        [name, tag(f"span.pill.{_TONES.get(result, 'muted')}", result), tag("small", "log scale" * x.log)],
        chart(x, y, marks, f"{name} on each seed of both arms", 84),
        note,
    )


def _axis(values: list[float]) -> axes.Axis:
    """Errors of 0, 1e-15 and 1 need a logarithmic axis, so 0 gets a place of its own at its start."""
    finite = list(filter(math.isfinite, values))
    positive = [value for value in finite if value > 0]
    if not positive or min(finite) != 0 or not (wide := axes.fitted(positive)).log:
        return axes.fitted(finite)
    start = max(wide.start * (wide.start / wide.end) ** 0.2, 1e-307)
    return axes.Axis(start, wide.end, {start: "0", **wide.ticks}, log=True)


def _fact(value: object) -> str:
    return number(value) if isinstance(value, float) else f"{value!s:.300}"
