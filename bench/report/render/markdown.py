"""A run's README: the result in words, and the command that repeats it."""

import re

from bench.core.text import markdown, number, plain, signed
from bench.report.fields import scores_at
from bench.report.render import words
from bench.report.view import View


def readme(view: View) -> str:
    verdict = f"**{view.practical_verdict.capitalize()}.** {markdown(words.headline(view))}"
    blocks = [
        f"# {markdown(view.title)}",
        f"{verdict} System verdict: **{view.system_verdict}** ({markdown(words.setup(view))}).",
        "\n".join(f"- **{label}.** {markdown(sentence)}" for label, sentence in words.findings(view)),
    ]
    if view.warnings:
        notes = [
            f"- {'**In doubt.** ' if warning in view.doubts else ''}"
            + markdown(f"{warning.get('message')} ({warning.get('code')})")
            for warning in view.warnings
        ]
        blocks += ["## What to distrust", "\n".join(notes)]
    if view.data_summary:
        blocks += ["## Data", " ".join(map(markdown, view.data_summary))]
    if view.practical_verdict != "invalid":
        blocks += ["## Scores", table(words.arm_table(view))]
        blocks += [
            markdown(f"Mean ± standard deviation over the seeds; {view.content.get('metric_direction')}.")
        ]
        blocks += [table(_seed_table(view))]
    if view.readings.names:
        blocks += ["## Readings", table(words.readings_table(view)), words.READINGS_NOTE]
    if view.checks:
        blocks += ["## Signatures", table(words.check_table(view)), *map(markdown, words.check_notes(view))]
    blocks += ["## Limits", " ".join(map(markdown, words.limits(view)))]
    blocks += ["## Repeat it", _fenced(words.how_to_run(view))]
    return "\n\n".join(filter(None, blocks)) + "\n"


def table(rows: list[list[str]]) -> str:
    """The first row is the header."""
    lines = ["| " + " | ".join(map(markdown, row)) + " |" for row in rows]
    return "\n".join([lines[0], "|" + "---|" * len(rows[0]), *lines[1:]]) if len(rows) > 1 else ""


def _seed_table(view: View) -> list[list[str]]:
    columns = zip(view.seeds, scores_at(view.baseline), scores_at(view.idea), strict=False)
    rows = [
        [str(seed), number(control), number(idea), signed(idea - control)] for seed, control, idea in columns
    ]
    return [["seed", str(view.baseline["name"]), str(view.idea["name"]), "difference"], *rows]


def _fenced(command: str) -> str:
    fence = "`" * max([2, *map(len, re.findall("`+", command))]) + "`"
    return f"{fence}sh\n{plain(command)}\n{fence}"
