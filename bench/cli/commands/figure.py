"""`python -m bench figure DIR NAME`: one plot of a saved result, for a paper, or its numbers."""

import argparse
import sys

from bench.cli.commands import parser_for
from bench.core.files import user_path
from bench.core.text import plain
from bench.report.document import plots, terminal
from bench.report.document.blocks import Document, Table
from bench.report.files import require_writable, write_files
from bench.workflows import figures

_EXAMPLES = """examples:
  python -m bench figure runs/mine                          list its plots
  python -m bench figure runs/mine seeds --out seeds.pdf --out seeds.csv
  python -m bench figure runs/screen pairs --out pairs.svg
"""


def main(argv: list[str]) -> int:
    given = _parser().parse_intermixed_args(argv)
    document = figures.document_at(user_path(given.path))
    if given.name is None and not given.out and (found := plots.plots_of(document)):
        rows = [[name, plot.figure.title] for name, plot in found.items()]
        terminal.show(Document("", [Table([["name", "plot"], *rows])]))
        return 0
    plot = plots.named(document, given.name)
    targets = list(map(user_path, given.out or [f"{given.name}.pdf"]))
    for target in targets:  # every refusal comes before the first write
        figures.require_room(target)
        require_writable(target.parent)
    for target, content in [(target, figures.content_of(plot, target.suffix)) for target in targets]:
        write_files(target.parent, {target.name: content})
        print(f"Saved {plain(target)}.", file=sys.stderr)
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = parser_for(
        "figure", "Saves a plot at the width of a paper's column, or its numbers.", _EXAMPLES, json=False
    )
    add = parser.add_argument
    add("path", metavar="DIR", help="the folder of a run, a suite or a scaling study, or a folder of runs")
    add("name", nargs="?", metavar="NAME", help="the plot to save; without it, the plots are listed")
    add(
        "--out",
        action="append",
        default=[],
        metavar="FILE",
        help=f"the file to write, in the format of its suffix ({', '.join(figures.FORMATS)}); may be "
        "repeated (default: NAME.pdf)",
    )
    return parser
