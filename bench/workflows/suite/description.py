"""A suite as a document: the verdict across tracks, and where the idea helps and harms."""

from collections import Counter
from collections.abc import Container, Iterator, Mapping
from typing import NamedTuple

from bench.core.record import Interval
from bench.core.text import counted, number, one_line, p_text, percent, shortened
from bench.core.warning import ResultWarning
from bench.report import summary
from bench.report.document.blocks import (
    TONES,
    Block,
    Bullets,
    Cell,
    Code,
    Detail,
    Document,
    Figure,
    Figures,
    Header,
    Paragraph,
    Row,
    Section,
    Span,
    Table,
    note,
    verdict_cell,
)
from bench.report.document.charts import Chart, Dot, Label, Mark, Tag, fitted_axis, row_axis, upright
from bench.report.figures.seeds import interval_marks
from bench.report.methods import methods
from bench.report.record import RunRecord
from bench.report.summary import on_devices
from bench.stats.gain import GAIN
from bench.workflows.suite.record import SuiteRecord, SuiteWarning

_LISTS = {
    "helps": "Helps on",
    "harms": "Harms on",
    "neutral": "Equal on",
    "inconclusive": "Unclear on",
    "invalid": "Invalid on",
}
_HALF = 12  # characters on each side of a bar's zero
_LONGEST_LABEL = 18
_ROW_PIXELS = 34


class _Estimate(NamedTuple):
    """The gain on one track, or their mean."""

    name: str
    verdict: str
    in_doubt: bool
    per_seed: list[float]
    gain: float | None
    ci95: Interval | None
    p_value: float | None


def describe(
    suite: SuiteRecord, saved: Container[str] = (), runs: Mapping[str, RunRecord] | None = None
) -> Document:
    """The suite's page.

    Args:
        saved: The tracks that have a folder to link to.
        runs: The tracks' reports, where they are at hand.
    """
    seeds = sorted({result.n_seeds for result in suite.tracks.values() if result.n_seeds})
    span = f"{seeds[0]} to " if len(seeds) > 1 else ""
    setup = counted(len(suite.tracks), "track") + (
        f", {span}{counted(seeds[-1], 'paired seed')}" if seeds else ""
    )
    brief, by_track = _warnings(suite)
    none = [Row("Warnings", "none")] if suite.aggregate.per_seed else []
    command = suite.command or "# From Python: bench.run_suite; see each track's provenance"
    setup += on_devices(result.device for result in suite.tracks.values())
    details = [
        Section("Tracks", [_verdict_table(suite, saved), _score_table(suite)]),
        Section("Warnings by track", [Bullets(by_track)]),
        Section("Method and limits", [_method(suite, runs or {})]),
        Section("Repeat it", [Code(command)]),
    ]
    blocks: list[Block] = [
        Header(headline(suite), setup, suite.practical_verdict, _tiles(suite)),
        Bullets([*_findings(suite), *(brief or none)]),
        Section("Where it helps and harms", [_gains(suite), note(GAIN if suite.aggregate.per_seed else "")]),
        Detail(details),
    ]
    return Document(f"{suite.idea} on the suite {suite.suite}", blocks)


def headline(suite: SuiteRecord) -> str:
    idea, name = suite.idea, f"the suite {suite.suite}"
    sentence = {
        "helps": f"{idea} beats the baselines of {name} on average",
        "harms": f"{idea} loses to the baselines of {name} on average",
        "neutral": f"{idea} equals the baseline on every track of {name}",
        "inconclusive": f"On average, these seeds cannot tell {idea} from the baselines of {name}",
    }.get(suite.practical_verdict, f"No track of {name} gave scores for {idea}")
    # A mean must not hide a track that says otherwise.
    exceptions = [
        f"{verb} on {counted(len(tracks), 'track')}"
        for verdict, verb in (("helps", "wins"), ("harms", "loses"))
        if (tracks := suite.tracks_that(verdict)) and verdict != suite.practical_verdict
    ]
    return f"{sentence}, but it {' and '.join(exceptions)}." if exceptions else f"{sentence}."


def _tiles(suite: SuiteRecord) -> list[tuple[str, str]]:
    if not suite.aggregate.per_seed:
        return []
    return [
        (percent(suite.aggregate.gain), "mean gain over the baselines"),
        (p_text(suite.aggregate.p_value), "p, two-sided"),
        (f"{len(suite.tracks_that('helps'))} of {len(suite.tracks)}", "tracks won, after Holm"),
        (f"{len(suite.tracks_that('harms'))} of {len(suite.tracks)}", "tracks lost, after Holm"),
    ]


def _findings(suite: SuiteRecord) -> Iterator[Row]:
    aggregate = suite.aggregate
    if means := aggregate.per_seed:
        ends, over = aggregate.ci95, counted(len(aggregate.tracks), "track")
        between = f" (95% interval {percent(ends[0])} to {percent(ends[1])})" if ends else ""
        yield Row("How much", f"Its mean gain over {over} is {percent(aggregate.gain)}{between}.")
        ahead, behind = sum(mean > 0 for mean in means), sum(mean < 0 for mean in means)
        tally = f"behind on {behind}" if behind > ahead else f"ahead on {ahead}"
        test = f"{'exact' if aggregate.p_exact else 'sampled'} p = {p_text(aggregate.p_value)}"
        if aggregate.p_exact is None:
            test = f"p = {p_text(aggregate.p_value)} over the seeds and the test examples"
        yield Row("How sure", f"It is {tally} of {counted(len(means), 'seed')}, {test}.")
    for verdict, label in _LISTS.items():
        if tracks := suite.tracks_that(verdict):
            yield Row(label, f"{', '.join(tracks)}.")
    failures: dict[str, list[str]] = {}
    for track, result in suite.tracks.items():
        if failure := result.failure:
            failures.setdefault(f"({failure.reason}): {one_line(failure.message)}", []).append(track)
    yield from (Row("Failed on", f"{', '.join(tracks)} {cause}", "bad") for cause, tracks in failures.items())


def _warnings(suite: SuiteRecord) -> tuple[list[Row], list[Row]]:
    """The warnings for the summary, and those for the section by track.

    Where several tracks word one kind of warning differently, the summary only names the tracks.
    """
    wordings = Counter((each.code, each in suite.doubts) for each in suite.warnings if each.tracks)

    def is_one_of_many(warning: SuiteWarning) -> bool:
        return bool(warning.tracks) and wordings[warning.code, warning in suite.doubts] > 2

    def in_full(warning: SuiteWarning) -> ResultWarning:
        where = "Every track" if len(warning.tracks) == len(suite.tracks) > 1 else ", ".join(warning.tracks)
        return ResultWarning(warning.code, f"{where}: {warning.message}" if where else warning.message)

    def in_brief(warning: SuiteWarning) -> ResultWarning:
        if not is_one_of_many(warning):
            return in_full(warning)
        kind = warning.code, warning in suite.doubts
        tracks = (
            t for each in suite.warnings if (each.code, each in suite.doubts) == kind for t in each.tracks
        )
        return ResultWarning(warning.code, f"{', '.join(dict.fromkeys(tracks))}: see the page.")

    brief = summary.warning_rows(list(map(in_brief, suite.warnings)), list(map(in_brief, suite.doubts)))
    many = [
        [in_full(each) for each in found if is_one_of_many(each)] for found in (suite.warnings, suite.doubts)
    ]
    return brief, summary.warning_rows(*many)


def _gains(suite: SuiteRecord) -> Figures:
    rows = [
        _Estimate(
            track,
            each.practical_verdict,
            bool(each.doubts),
            each.per_seed_gains,
            each.gain,
            each.gain_ci95,
            each.p_holm,
        )
        for track, each in suite.tracks.items()
    ]
    if not (mean := suite.aggregate).per_seed:
        return Figures([], as_text=_bars(rows))
    rows.append(
        _Estimate(
            "mean",
            suite.practical_verdict,
            bool(suite.doubts),
            mean.per_seed,
            mean.gain,
            mean.ci95,
            mean.p_value,
        )
    )
    shown = [
        kind
        for kind in ("helps", "harms", "neutral", "inconclusive")
        if any(row.verdict == kind for row in rows)
    ]
    about = (
        "Right of the line, the idea is better. Small dots are seeds, and the bar is the 95% interval of "
        "their mean. A track's colour is its verdict after Holm's correction."
    )
    legend = [(TONES.get(kind, "muted"), kind) for kind in shown]
    figure = Figure("The gain on each track", _chart(rows), name="gains", keys=[("muted.faint", "one seed")])
    return Figures([figure], legend, about, _bars(rows))


def _chart(rows: list[_Estimate]) -> Chart:
    """The plot of each track's gain. The last of the rows is their mean."""
    y = row_axis([*(shortened(row.name, _LONGEST_LABEL) for row in rows[:-1]), "", "mean"])
    x = fitted_axis(
        [0, *(100 * gain for row in rows for gain in row.per_seed)], "gain over the baseline, in %"
    )
    unscored = [at for at, row in enumerate(rows) if row.gain is None]
    marks: list[Mark] = [upright(0, y, "rule", sparing=unscored)]
    for at, row in zip([*range(len(rows) - 1), len(rows)], rows, strict=True):
        tone = TONES.get(row.verdict, "muted")
        marks += [
            Dot(100 * gain, at + 0.27, f"{tone}.faint", percent(gain), 2.5, tag=Tag("seed", row.name))
            for gain in row.per_seed
        ]
        if row.gain is None:
            marks.append(Label(x.start, at, f"{row.verdict}: no scores"))
        else:
            ends = row.ci95 and (100 * row.ci95[0], 100 * row.ci95[1])
            tooltip = f"{row.verdict}: {_gain(row.gain, row.ci95)}"
            marks += interval_marks(100 * row.gain, ends, at, row.name, tone, tooltip)
    return Chart(x, y, marks, "Each track's gain, and their mean", _ROW_PIXELS * (len(rows) + 1))


def _bars(rows: list[_Estimate]) -> Table:
    """The plot of the gains, drawn in characters for the terminal."""
    longest = min(max(abs(row.gain or 0) for row in rows), 1.0) or 1.0

    def bar(gain: float, solid: bool) -> str:
        drawn = ("█" if solid else "░") * max(round(_HALF * min(abs(gain) / longest, 1)), solid)
        return f"{drawn if gain < 0 else '':>{_HALF}}│{drawn if gain > 0 else ''}"

    scale = f"{percent(-longest):<{_HALF}}0{percent(longest):>{_HALF}}"
    lines: list[list[Cell]] = [["track", "verdict", "gain [95% interval]", "p", scale]]
    for row in rows:
        drawn = "" if row.gain is None else bar(row.gain, solid=row.verdict in ("helps", "harms"))
        lines.append(
            [
                row.name,
                _verdict(row.verdict, row.in_doubt),
                _gain(row.gain, row.ci95),
                p_text(row.p_value),
                drawn,
            ]
        )
    return Table(lines, "A solid bar is significant. A track's p has Holm's correction.", verbatim=True)


def _verdict_table(suite: SuiteRecord, saved: Container[str]) -> Table:
    rows: list[list[Cell]] = [["track", "verdict", "mechanism", "gain [95% interval]", "p", "p after Holm"]]
    for track, result in suite.tracks.items():
        name = Span(track, link=track if track in saved else None)
        mechanism = "explains the win" * (result.system_verdict == "worked")
        verdicts = _verdict(result.practical_verdict, bool(result.doubts)), mechanism
        rows.append(
            [
                name,
                *verdicts,
                _gain(result.gain, result.gain_ci95),
                p_text(result.p_value),
                p_text(result.p_holm),
            ]
        )
    return Table(rows if any(row[2] for row in rows[1:]) else [[*row[:2], *row[3:]] for row in rows])


def _score_table(suite: SuiteRecord) -> Table:
    rows = [["track", "compared by", "idea", "baseline", "baseline's model"]]
    for track, result in suite.tracks.items():
        if result.per_seed_gains:
            metric = summary.metric_with_arrow(
                str(result.metric), str(result.metric_direction).startswith("higher")
            )
            rows.append(
                [track, metric, number(result.idea_mean), number(result.baseline_mean), str(result.baseline)]
            )
    return Table(rows)


def _verdict(verdict: str, in_doubt: bool) -> Span:
    return verdict_cell(verdict, f"{verdict}, in doubt" if in_doubt else verdict)


def _gain(gain: float | None, ends: Interval | None) -> str:
    between = f" [{percent(ends[0])}, {percent(ends[1])}]" if ends else ""
    return "" if gain is None else percent(gain) + between


def _method(suite: SuiteRecord, runs: Mapping[str, RunRecord]) -> Block:
    across = [
        f"Each track's verdict is from the sign-flip test of its paired scores, after Holm's correction for "
        f"{counted(len(suite.tracks), 'track')}. Its interval is of the gain, and not corrected, so in a "
        "close case the two can disagree.",
        "The verdict across tracks tests each seed's mean gain, with every track weighted alike. It is about "
        "these tracks, and says nothing of others.",
    ]
    if runs and all(result.failure or track in runs for track, result in suite.tracks.items()):
        return Paragraph(methods(list(runs.values()), " ".join(across)))
    return Bullets([*dict.fromkeys(each.method[0] for each in suite.tracks.values() if each.method), *across])
