"""A suite's report in sentences and table rows. They are plain text; each format escapes them its own way."""

from collections import Counter
from dataclasses import dataclass

from bench.core.record import Json
from bench.core.text import counted, number, one_line, p_text, percent
from bench.report.fields import list_at, number_at, object_at, objects_at, scores_at

GAIN = (
    "A gain is the idea's advantage on a seed, from -100% to +100%: the difference between two accuracies, "
    "or between two other scores as a part of the larger. Half the baseline's loss is +50%, twice it is -50%."
)
_LISTS = {
    "helps": "Helps on",
    "harms": "Harms on",
    "neutral": "Equal on",
    "inconclusive": "Unclear on",
    "invalid": "Invalid on",
}


@dataclass(frozen=True)
class SuiteView:
    """Read access to `suite_report.json`, for the code that shows it."""

    content: Json

    @property
    def verdict(self) -> str:
        return self.content["practical_verdict"]

    @property
    def aggregate(self) -> Json:
        return self.content["aggregate"]

    @property
    def tracks(self) -> dict[str, Json]:
        return {track: object_at(self.content["tracks"], track) for track in self.content["tracks"]}

    @property
    def doubts(self) -> list[Json]:
        return objects_at(self.content, "doubts")

    @property
    def other_warnings(self) -> list[Json]:
        """Those that are not among the doubts, or are so for only some of their tracks."""
        return [warning for warning in objects_at(self.content, "warnings") if warning not in self.doubts]

    @property
    def title(self) -> str:
        return f"{self.content['idea']} on the suite {self.content['suite']}"

    def tracks_that(self, verdict: str) -> list[str]:
        return [track for track, entry in self.tracks.items() if entry.get("practical_verdict") == verdict]


def headline(view: SuiteView) -> str:
    idea, suite = view.content["idea"], f"the suite {view.content['suite']}"
    helped, harmed = (counted(len(view.tracks_that(verdict)), "track") for verdict in ("helps", "harms"))
    sentence = {
        "helps": f"{idea} beats the baselines of {suite} on average",
        "harms": f"{idea} loses to the baselines of {suite} on average",
        "neutral": f"{idea} equals the baseline on every track of {suite}",
        "inconclusive": f"On average, these seeds cannot tell {idea} from the baselines of {suite}",
    }.get(view.verdict, f"No track of {suite} gave scores for {idea}")
    # A mean must not hide a track that says otherwise.
    exceptions = [
        f"{verb} on {count}"
        for verdict, verb, count in (("helps", "wins", helped), ("harms", "loses", harmed))
        if view.tracks_that(verdict) and verdict != view.verdict
    ]
    return f"{sentence}, but it {' and '.join(exceptions)}." if exceptions else f"{sentence}."


def setup(view: SuiteView) -> str:
    seeds = sorted({int(count) for entry in view.tracks.values() if (count := number_at(entry, "n_seeds"))})
    span = f", {seeds[0]} to " if len(seeds) > 1 else ", "
    return counted(len(view.tracks), "track") + (span + counted(seeds[-1], "paired seed") if seeds else "")


def findings(view: SuiteView) -> list[tuple[str, str]]:
    lines = []
    if means := scores_at(view.aggregate):
        ends, over = scores_at(view.aggregate, "ci95"), len(list_at(view.aggregate, "tracks"))
        between = f" (95% interval {percent(ends[0])} to {percent(ends[-1])})" if ends else ""
        gain = percent(number_at(view.aggregate, "gain"))
        lines.append(("How much", f"Its mean gain over {counted(over, 'track')} is {gain}{between}."))
        ahead, behind = sum(mean > 0 for mean in means), sum(mean < 0 for mean in means)
        tally = f"behind on {behind}" if behind > ahead else f"ahead on {ahead}"
        kind = "exact" if view.aggregate.get("p_exact") else "sampled"
        p_value = p_text(number_at(view.aggregate, "p_value"))
        lines.append(("How sure", f"It is {tally} of {counted(len(means), 'seed')}, {kind} p = {p_value}."))
    lines += [
        (label, f"{', '.join(tracks)}.")
        for verdict, label in _LISTS.items()
        if (tracks := view.tracks_that(verdict))
    ]
    failures: dict[str, list[str]] = {}
    for track, entry in view.tracks.items():
        if failure := object_at(entry, "failure"):
            failures.setdefault(f"({failure.get('reason')}): {one_line(failure.get('message'))}", []).append(
                track
            )
    return lines + [("Failed on", f"{', '.join(tracks)} {cause}") for cause, tracks in failures.items()]


def notice(view: SuiteView, warning: Json) -> str:
    tracks = list(map(str, list_at(warning, "tracks")))
    where = "Every track" if len(tracks) == len(view.tracks) > 1 else ", ".join(tracks)
    return f"{where}: {warning.get('message')}" if tracks else str(warning.get("message"))


def brief_notices(view: SuiteView, warnings: list[Json]) -> list[str]:
    """Where several tracks word one kind of warning differently, only their names are given."""
    wordings = Counter(str(each.get("code")) for each in warnings if list_at(each, "tracks"))
    lines, named = [], {code: dict[str, None]() for code, count in wordings.items() if count > 2}
    for warning in warnings:
        code, tracks = str(warning.get("code")), list_at(warning, "tracks")
        if tracks and code in named:
            named[code] |= dict.fromkeys(map(str, tracks))
        else:
            lines.append(f"{notice(view, warning)} [{code}]")
    return lines + [f"{', '.join(tracks)}: see the page. [{code}]" for code, tracks in named.items()]


def verdict_of(entry: Json) -> str:
    return f"{entry.get('practical_verdict')}{', in doubt' if list_at(entry, 'doubts') else ''}"


def gain_of(gain: float | None, ends: list[float]) -> str:
    between = f" [{percent(ends[0])}, {percent(ends[-1])}]" if ends else ""
    return "" if gain is None else percent(gain) + between


def track_table(view: SuiteView) -> list[list[str]]:
    header = ["track", "verdict", "system", "gain [95% interval]", "p", "p after Holm"]
    rows = [
        [
            track,
            verdict_of(entry),
            str(entry.get("system_verdict")),
            gain_of(number_at(entry, "gain"), scores_at(entry, "gain_ci95")),
            p_text(number_at(entry, "p_value")),
            p_text(number_at(entry, "p_holm")),
        ]
        for track, entry in view.tracks.items()
    ]
    return [header, *rows]


def score_table(view: SuiteView) -> list[list[str]]:
    rows = [
        [
            track,
            f"{entry.get('metric')} {'↑' if str(entry.get('metric_direction')).startswith('h') else '↓'}",
            number(number_at(entry, "idea_mean")),
            number(number_at(entry, "baseline_mean")),
            str(entry.get("baseline")),
        ]
        for track, entry in view.tracks.items()
        if list_at(entry, "per_seed_gains")
    ]
    return [["track", "test score", "idea", "baseline", "baseline's model"], *rows]


def method(view: SuiteView) -> list[str]:
    tuning = dict.fromkeys(
        str(line) for entry in view.tracks.values() for line in list_at(entry, "method")[:1]
    )
    return [
        *tuning,
        f"Each track's verdict is from the sign-flip test of its paired scores, after Holm's correction for "
        f"{counted(len(view.tracks), 'track')}. Its interval is of the gain, and not corrected, so in a "
        "close case the two can disagree.",
        GAIN,
        "The verdict across tracks tests each seed's mean gain, with every track weighted alike. It is about "
        "these tracks, and says nothing of others.",
    ]


def how_to_run(view: SuiteView) -> str:
    return str(view.content.get("command") or "# From Python: bench.run_suite; see each track's provenance")
