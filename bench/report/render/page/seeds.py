"""The paired seeds: both scores of each, their differences, and the interval."""

import math
from collections.abc import Iterator

from markupsafe import Markup

from bench.core.record import Json
from bench.core.text import number, signed
from bench.report.fields import list_at, number_at, scores_at
from bench.report.render import words
from bench.report.render.page import axes
from bench.report.render.page.chart import Dot, Label, Line, Mark, chart, upright
from bench.report.render.page.markup import figure, joined, legend, section, side_by_side, table, tag
from bench.report.view import View

_MOST_LABELS = 16


def style_of(role: str) -> str:
    """An arm's colour, the same in every chart."""
    return {"matched_flops": "matched-2", "matched_time": "matched-3"}.get(role, role.partition("_")[0])


def arms_legend(arms: dict[str, Json], *others: tuple[str, str]) -> Markup:
    return legend([*((style_of(role), str(arm.get("name"))) for role, arm in arms.items()), *others])


def paired_seeds(view: View) -> Markup:
    arms = {"baseline": view.baseline, "idea": view.idea}
    diverged = any(list_at(arm, "diverged") for arm in arms.values())
    hollow = [("muted.hollow", "diverged: counts with the worst score")] if diverged else []
    figures = side_by_side(_scores(view, arms), _differences(view))
    note = f"Mean ± standard deviation over the seeds; {_direction(view)}."
    if number_at(view.comparison, "relative_change") is not None:
        note += " The ratio in the verdict is the geometric mean of the seeds' ratios."
    return section(
        "Paired seeds",
        figures and [arms_legend(arms, *hollow), figures],
        _further_arms(view),
        table([[row[0], row[1].replace(" ± ", "\xa0±\xa0"), row[-1]] for row in words.arm_table(view)]),
        tag("p.note", note),
    )


def _scores(view: View, arms: dict[str, Json]) -> Markup:
    pairs = list(zip(view.seeds, scores_at(view.baseline), scores_at(view.idea), strict=False))
    if not pairs:
        return Markup()
    count, radius = len(pairs), _radius(len(pairs))
    marks: list[Mark] = [Line(pair, [row, row], "link") for row, (_, *pair) in enumerate(pairs)]
    for role, arm in arms.items():
        rim = 2 * (role == "baseline")  # so that a tie shows both
        for row, (seed, score) in enumerate(zip(view.seeds[:count], scores_at(arm), strict=False)):
            style = f"{role}.hollow" if seed in list_at(arm, "diverged") else role
            size = radius + rim * (pairs[row][1] == pairs[row][2])
            marks.append(Dot(score, row, style, f"{arm['name']}, seed {seed}: {number(score)}", size))
        if (mean := number_at(arm, "mean")) is not None:
            marks.append(
                Dot(
                    mean,
                    count + 1,
                    role,
                    f"mean: {number(mean)}",
                    6 + rim * (view.comparison.get("delta_mean") == 0),
                )
            )
    x = axes.fitted([mark.x for mark in marks if isinstance(mark, Dot)], f"test {view.metric}")
    drawn = chart(x, _seed_rows(view, count), marks, "Both arms' scores on each seed", _height(count))
    return figure("Each seed's scores", drawn, f"The arms share a seed's data and order; {_direction(view)}.")


def _differences(view: View) -> Markup:
    pairs = zip(scores_at(view.baseline), scores_at(view.idea), strict=False)
    differences = scores_at(view.comparison, "per_seed_diffs") or [idea - control for control, idea in pairs]
    if not differences:
        return Markup()
    count, y = len(differences), _seed_rows(view, len(differences))
    marks: list[Mark] = [upright(0, y, "rule")]
    for row, difference in enumerate(differences):
        marks.append(Line([0, difference], [row, row], "link"))
        marks.append(Dot(difference, row, _side(view, difference), signed(difference), _radius(count)))
    marks += _interval(view.comparison, count + 1)
    x = _difference_axis(view, [{**view.comparison, "per_seed_diffs": differences}])
    ends = scores_at(view.comparison, "ci95")
    note = (
        f"The bar is the {words.level(view.comparison)} interval of the mean, "
        f"{signed(ends[0])} to {signed(ends[-1])}."
        if ends
        else "The earlier bench gave no interval."
        if view.content["bench_version"] == 1
        else "These seeds are too few for an interval."
    )
    return figure(
        "Idea minus baseline",
        chart(x, y, marks, "The difference on each seed, and their mean", _height(count)),
        f"{'Right' if view.higher_is_better else 'Left'} of the line, the idea is better. {note}",
    )


def _further_arms(view: View) -> Markup:
    """The idea against every arm that it met, on one axis."""
    met = list(view.comparisons.values())
    if len(met) < 2:
        return Markup()
    y = axes.rows([""] * 2 * len(met))
    x = _difference_axis(view, [comparison for _, comparison in met])
    marks: list[Mark] = [upright(0, y, "rule")]
    for place, (arm, comparison) in enumerate(met):
        marks.append(Label(x.start, 2 * place, f"against {arm.get('name')}"))
        for difference in scores_at(comparison, "per_seed_diffs"):
            marks.append(Dot(difference, 2 * place + 0.7, _side(view, difference), signed(difference), 3))
        marks += _interval(comparison, 2 * place + 1.15)
    drawn = chart(x, y, marks, "The idea's differences from each arm", 68 * len(met))
    note = joined(f"{sentence} " for _, sentence in words.rivals(view))
    return figure("Against every arm", drawn, note)


def _interval(comparison: Json, row: float) -> Iterator[Mark]:
    if ends := scores_at(comparison, "ci95"):
        yield Line([ends[0], ends[-1]], [row, row], "ink.interval")
    if (mean := number_at(comparison, "delta_mean")) is not None:
        yield Dot(mean, row, "ink", f"mean: {signed(mean)}", 6)


def _difference_axis(view: View, comparisons: list[Json]) -> axes.Axis:
    values = [v for met in comparisons for key in ("per_seed_diffs", "ci95") for v in scores_at(met, key)]
    return axes.fitted([0, *values], f"difference in {view.metric}")


def _side(view: View, difference: float) -> str:
    return "muted" if difference == 0 else "good" if (difference > 0) == view.higher_is_better else "bad"


def _seed_rows(view: View, count: int) -> axes.Axis:
    seeds = [*view.seeds, *range(len(view.seeds), count)][:count]
    every = math.ceil(count / _MOST_LABELS)
    labels = ["" if row % every else f"seed {seed!s:.10}" for row, seed in enumerate(seeds)]
    return axes.rows([*labels, "", "mean"])


def _height(count: int) -> int:
    return min(24 * (count + 2), 440)


def _radius(count: int) -> float:
    return 4.5 if count <= 32 else 2.5


def _direction(view: View) -> str:
    return f"{'higher' if view.higher_is_better else 'lower'} is better"
