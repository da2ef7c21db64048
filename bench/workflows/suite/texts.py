"""A suite's report in the terminal, and as its folder's README."""

from collections.abc import Container

from rich.console import Group
from rich.text import Text

from bench.core.text import link_to, markdown, p_text, percent, plain
from bench.report.fields import number_at, scores_at
from bench.report.files import README
from bench.report.render import markdown as markdown_format
from bench.report.render import terminal
from bench.workflows.suite import words
from bench.workflows.suite.words import SuiteView

_HALF = 12  # characters on each side of a bar's zero


def readme(view: SuiteView, linked: Container[str]) -> str:
    """`linked` holds the tracks that have a saved report to point to."""
    header, *rows = words.track_table(view)
    lines = markdown_format.table([header, *rows]).split("\n")
    for place, (track, *_) in enumerate(rows, start=2):
        if track in linked:
            name = markdown(track)
            lines[place] = lines[place].replace(name, f"[{name}]({link_to(track, README)})", 1)
    notes = [
        f"- {lead}{markdown(words.notice(view, warning))} ({markdown(warning.get('code'))})"
        for lead, warnings in (("**In doubt.** ", view.doubts), ("", view.other_warnings))
        for warning in warnings
    ]
    picture = [[track, bar, gain] for track, _, gain, _, bar in _picture(view)]
    blocks = [
        f"# {markdown(view.title)}",
        f"**{markdown(view.verdict.capitalize())}.** {markdown(words.headline(view))} ({words.setup(view)})",
        "\n".join(f"- **{label}.** {markdown(text)}" for label, text in words.findings(view)),
        *(["## What to distrust", "\n".join(notes)] if notes else []),
        "## Tracks",
        _verbatim(terminal.rendered(terminal.table(picture))) if scores_at(view.aggregate) else "",
        "\n".join(lines),
        markdown_format.table(words.score_table(view)),
        "## Method",
        "\n".join(f"- {markdown(sentence)}" for sentence in words.method(view)),
        "## Repeat it",
        _verbatim(plain(words.how_to_run(view))),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def summary(view: SuiteView) -> Group:
    cautions = [
        (label, sentence, "yellow")
        for label, warnings in (("In doubt", view.doubts), ("Distrust", view.other_warnings))
        for sentence in words.brief_notices(view, warnings)
    ]
    scored = bool(scores_at(view.aggregate))
    lines = [(label, sentence, "") for label, sentence in words.findings(view)]
    lines += cautions or ([("Distrust", "No warnings.", "")] if scored else [])
    key = f"A solid bar is significant; a track's p has Holm's correction. {words.GAIN}"
    return Group(
        terminal.banner(view.verdict, words.headline(view)),
        Text(words.setup(view), "dim"),
        terminal.spaced(terminal.labelled(lines)),
        terminal.spaced(terminal.table(_picture(view))),
        *([terminal.spaced(Text(key, "dim"))] if scored else []),
    )


def _picture(view: SuiteView) -> list[list[str]]:
    rows = [
        (track, words.verdict_of(entry), entry, "gain_ci95", "p_holm") for track, entry in view.tracks.items()
    ]
    if scores_at(view.aggregate):
        rows.append(("mean", view.verdict, view.aggregate, "ci95", "p_value"))
    longest = min(max(abs(number_at(entry, "gain") or 0) for _, _, entry, _, _ in rows), 1.0) or 1.0
    scale = f"{percent(-longest):<{_HALF}}0{percent(longest):>{_HALF}}"
    return [["track", "verdict", "gain [95% interval]", "p", scale]] + [
        [
            name,
            verdict,
            words.gain_of(number_at(entry, "gain"), scores_at(entry, interval)),
            p_text(number_at(entry, p_value)),
            _bar(number_at(entry, "gain"), longest, solid=verdict.startswith(("helps", "harms"))),
        ]
        for name, verdict, entry, interval, p_value in rows
    ]


def _bar(gain: float | None, longest: float, solid: bool) -> str:
    if gain is None:
        return ""
    bar = ("█" if solid else "░") * max(round(_HALF * min(abs(gain) / longest, 1)), solid)
    return f"{bar if gain < 0 else '':>{_HALF}}│{bar if gain > 0 else ''}"


def _verbatim(text: str) -> str:
    """An indented block, which no name can close."""
    return "\n".join(f"    {line}" for line in text.split("\n"))
