"""The score over a search, with its keeps, its discards and the confirmed total."""

import math
import statistics

from bench.core.text import one_line, signed
from bench.core.verdict import direction
from bench.report.document.blocks import Figure, Figures
from bench.report.document.charts import Axis, Chart, Dot, Line, counting_axis, fitted_axis
from bench.workflows.gate.ledger import KEEP, Closing, Ledger

_REACH = 2  # the axis shows candidates up to so many typical changes from the incumbent's scores


def progress(ledger: Ledger, closing: Closing | None) -> Figures | None:
    """The plot of a search. Scores are the first incumbent's mean plus paired changes, to cancel luck."""
    if not ledger.tries:
        return None
    level = first = statistics.fmean(
        run.score for run in ledger.incumbents[0].runs if math.isfinite(run.score)
    )
    successors, steps, dots = {each.made_by for each in ledger.incumbents}, [(0, first)], list[Dot]()
    for each in ledger.tries:
        tooltip = f"{each.number}: {one_line(each.note, 80)}"
        if (change := each.last_stage.change) is not None:
            style, radius = ("good", 6.0) if each.decision == KEEP else ("muted", 4.0)
            dots.append(Dot(each.number, level + change, style, f"{tooltip} ({signed(change)})", radius))
        else:
            dots.append(Dot(each.number, level, "bad.hollow", tooltip))
        steps.append((each.number, level))
        level += (change or 0) * (each.number in successors)
        steps.append((each.number, level))
    end, total = len(ledger.tries) + 1, list[Line | Dot]()
    shown = [score for _, score in steps]
    if closing and closing.change is not None:
        ends = [first + each for each in closing.interval or ()]
        total = [Line([end, end], ends, "idea.interval")] if ends else []
        total.append(Dot(end, first + closing.change, "idea", f"confirmed: {signed(closing.change)}", 6))
        shown += [*ends, first + closing.change]
    sizes = [abs(each.last_stage.change or 0) for each in ledger.tries]
    reach = max(_REACH * statistics.median(sizes), (max(shown) - min(shown)) / _REACH)
    low, high = min(shown) - reach, max(shown) + reach
    y = fitted_axis([*shown, *(min(max(dot.y, low), high) for dot in dots)], ledger.metric, log=False)
    x = Axis(
        0, end + 0.5, {tick: text for tick, text in counting_axis(end, "").ticks.items() if tick < end}, "try"
    )
    marks: list[Line | Dot] = [
        Line([at for at, _ in steps], [score for _, score in steps], "baseline"),
        *dots,
        *total,
    ]
    is_cut = any(y.place(dot.y) in (0, 100) for dot in dots)
    note = f"{direction(ledger.higher_is_better).capitalize()}."
    note += " Scores beyond the axis lie on its edge." * is_cut
    legend = [("baseline", "incumbent"), ("good", "keep"), ("muted", "discard"), ("bad.hollow", "no score")]
    used = {mark.style for mark in marks}
    return Figures(
        [
            Figure(
                "The score over the search", Chart(x, y, marks, "Each try's score", 300), note, name="search"
            )
        ],
        [key for key in (*legend, ("idea", "confirmed total, with its interval")) if key[0] in used],
    )
