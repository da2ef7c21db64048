"""The summary that ends a run: who won, by how much, how sure, the mechanism, and what to distrust."""

import io
import sys

from rich.console import Console, Group, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from bench.core.text import plain
from bench.report.render import words
from bench.report.view import View

WIDEST = 110
_COLOURS = {"helps": "green", "harms": "red", "invalid": "red", "holds": "green", "fails": "red"}


def show(view: View) -> None:
    display(summary(view))


def display(content: RenderableType) -> None:
    console = console_for_stdout()
    if console.is_terminal:
        console.print(content)
    else:
        print(rendered(content))  # without the spaces that pad each line of a table


def console_for_stdout() -> Console:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a Latin-1 or ASCII pipe has no ≤
    console = Console(highlight=False, markup=False, emoji=False)
    console.width = min(console.width, WIDEST) if console.is_terminal else WIDEST
    return console


def as_text(view: View) -> str:
    return rendered(summary(view))


def rendered(content: RenderableType) -> str:
    buffer = io.StringIO()
    Console(file=buffer, width=WIDEST, color_system=None, force_jupyter=False).print(content)
    return "\n".join(line.rstrip() for line in buffer.getvalue().splitlines())


def summary(view: View) -> RenderableType:
    verdict = view.practical_verdict
    parts: list[RenderableType] = [
        banner(verdict, words.headline(view)),
        Text(plain(f"System verdict: {view.system_verdict}; {words.setup(view)}"), "dim"),
    ]
    lines = [(label, sentence, "") for label, sentence in words.findings(view)]
    lines += [("", note, "") for note in words.check_notes(view)]
    if view.data_summary:
        lines.append(("Data", " ".join(view.data_summary), ""))
    for warning in sorted(view.warnings, key=lambda warning: warning not in view.doubts):
        label = "In doubt" if warning in view.doubts else "Distrust"
        lines.append((label, f"{warning.get('message')} [{warning.get('code')}]", "yellow"))
    parts.append(
        spaced(labelled(lines if view.warnings else [*lines, ("Distrust", words.no_warnings(view), "")]))
    )
    if verdict != "invalid":
        parts.append(spaced(table(words.arm_table(view))))
    if view.readings.names:
        parts.append(spaced(table(words.readings_table(view))))
    if view.checks:
        parts.append(spaced(table(words.check_table(view))))
    if reuse := words.reuse(view):
        parts.append(spaced(Text(reuse, "dim")))
    return Group(*parts)


def banner(verdict: str, headline: str) -> Text:
    badge = Text(f" {plain(verdict).upper()} ", f"bold reverse {_COLOURS.get(verdict, 'yellow')}")
    return Text.assemble(badge, " ", (plain(headline), "bold"))


def table(rows: list[list[str]]) -> Table:
    """The first row is the header. Every cell is wrapped in `Text`, so that none is read as markup."""
    grid = Table(box=None, pad_edge=False, header_style="dim")
    for title in rows[0]:
        grid.add_column(Text(plain(title)), overflow="fold")
    for row in rows[1:]:
        cells = (Text(plain(cell), _COLOURS.get(cell, "")) for cell in row)
        grid.add_row(*cells, style="dim" if row[-1] == "reference" else None)
    return grid


def labelled(lines: list[tuple[str, str, str]]) -> Table:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(no_wrap=True)
    grid.add_column(overflow="fold")
    above = None
    for label, sentence, colour in lines:
        grid.add_row(Text("" if label == above else label, f"bold {colour}".strip()), Text(plain(sentence)))
        above = label
    return grid


def spaced(part: RenderableType) -> Padding:
    return Padding(part, (1, 0, 0, 0), expand=False)
