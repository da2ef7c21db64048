"""`python -m bench compare FILE`: a verdict on a table of scores, or on the ideas of two saved runs."""

import argparse

from bench.cli.commands import add_direction, parser_for
from bench.cli.output import print_result
from bench.core.errors import InputError
from bench.data.tables.reading import read_table
from bench.stats.comparison import ALPHA, check_settings
from bench.workflows.compare.conditions import Condition
from bench.workflows.compare.runs import compare_runs
from bench.workflows.compare.score_table import RowChoices, ScoreColumns, read_runs
from bench.workflows.compare.table_verdict import compare_table

_EXAMPLES = """examples:
  a column per arm:  python -m bench compare scores.csv --baseline gru --idea gated --lower-is-better
  a row per run:     python -m bench compare runs.csv --arm model --score loss --baseline gru --idea gated
  two saved runs:    python -m bench compare runs/first runs/second
"""
_FOR_RUNS = ("file", "second", "margin", "effect", "json")


def main(argv: list[str]) -> int:
    given = _parser().parse_args(argv)
    if given.second is not None:
        asked_for = vars(given) | {
            "lower_is_better": given.higher_is_better is False,
            "no_header": given.header is False,
        }
        if unused := [name for name, value in asked_for.items() if value and name not in _FOR_RUNS]:
            raise InputError(
                f"--{unused[0].replace('_', '-')} is for a table, but two saved runs were given. Omit it."
            )
        print_result(compare_runs(given.file, given.second, given.margin, given.effect), given.json)
        return 0
    if given.baseline is None or given.idea is None:
        raise InputError("A table needs --baseline and --idea, and a saved run needs a second one.")
    check_settings(ALPHA, given.margin, given.effect)
    columns = ScoreColumns(given.baseline, given.idea, given.arm, given.score, given.seed, given.task)
    choices = RowChoices(
        [Condition.parse(text) for text in given.where],
        _row_numbers(given.summary_rows),
        [Condition.parse(text, "--failed") for text in given.failed if text != "none"],
        no_more_summaries="none" in given.summary_rows,
        no_more_failures="none" in given.failed,
    )
    options = {name: getattr(given, name) for name in ("sheet", "decimal", "encoding", "header", "separator")}
    table = read_table(given.file, columns.names(), **options)
    runs = read_runs(table, columns, not given.unpaired, given.higher_is_better, choices)
    print_result(compare_table(runs, given.margin, given.effect), given.json)
    return 0


def _row_numbers(texts: list[str]) -> list[int]:
    parts = [part.strip() for text in texts if text != "none" for part in text.split(",")]
    if not all(map(str.isdecimal, parts)):
        raise InputError(f"--summary-rows takes rows such as 7,8, or none, not {','.join(texts)!r:.60}.")
    return list(map(int, parts))


def _header(text: str) -> bool | int:
    if text.lower() not in ("true", "false") and not text.isdecimal():
        raise argparse.ArgumentTypeError(f"expected a row such as 3, true or false, not {text!r}")
    return int(text) if text.isdecimal() else text.lower() == "true"


def _fraction(text: str) -> float:
    try:
        value = float(text.removesuffix("%"))
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected a fraction such as 0.05 or 5%, not {text!r}") from None
    return value / 100 if text.endswith("%") else value


def _parser() -> argparse.ArgumentParser:
    parser = parser_for(
        "compare",
        "Tells whether an idea's scores beat a baseline's, from any framework's table or two saved runs.",
        _EXAMPLES,
    )
    add = parser.add_argument
    add(
        "file",
        metavar="FILE",
        help="a table of scores (CSV, TSV, whitespace-separated text, Excel, JSON, Parquet or NPZ), or a "
        "saved run",
    )
    add(
        "second",
        nargs="?",
        metavar="RUN",
        help="a second saved run, whose idea is tested against the first run's",
    )
    add("--baseline", metavar="NAME", help="the baseline's column, or its value in the --arm column")
    add("--idea", metavar="NAME", help="the idea's column, or its value in the --arm column")
    add_direction(parser, "the score")
    add(
        "--unpaired",
        action="store_true",
        help="use an unpaired test, for runs that share no data, order or initialisation",
    )
    add(
        "--margin",
        type=_fraction,
        metavar="FRACTION",
        help="test for equivalence within this fraction of the baseline's mean, such as 0.05 or 5%%",
    )
    add(
        "--effect",
        type=_fraction,
        metavar="FRACTION",
        help="the fraction of the baseline's mean that seeds_needed aims to detect (default: 0.1)",
    )
    add = parser.add_argument_group("the table's layout").add_argument
    add("--arm", metavar="COLUMN", help="the column that names the arm, in a table with one row per run")
    add("--score", metavar="COLUMN", help="the column of scores, in a table with one row per run")
    add("--seed", metavar="COLUMN", help="the column of seeds (default: a column named seed)")
    add(
        "--task",
        metavar="COLUMN",
        help="the column of tasks; each task is compared on its own, with Holm's correction",
    )
    add(
        "--where",
        action="append",
        default=[],
        metavar="COLUMN=VALUE",
        help="use only the rows that match; COLUMN=A,B and COLUMN!=VALUE work too; may be repeated",
    )
    add(
        "--failed",
        action="append",
        default=[],
        metavar="COLUMN=VALUE",
        help="count the runs that match as diverged; `none` says that no other run failed; may be repeated",
    )
    add(
        "--summary-rows",
        action="append",
        default=[],
        metavar="ROWS",
        help="leave out these rows, such as 7,8, which are summaries and not runs; `none` says that no other "
        "row is a summary; may be repeated",
    )
    add(
        "--header",
        type=_header,
        metavar="ROW",
        help="the row that holds the column names (default: detected)",
    )
    add(
        "--no-header",
        dest="header",
        action="store_const",
        const=False,
        help="the table has no header; its columns are called column1, column2, ...",
    )
    add(
        "--separator",
        metavar="SIGN",
        help="the separator between fields, such as ';', tab or space (default: detected)",
    )
    add("--sheet", metavar="NAME", help="the sheet to read from a workbook that has several tables")
    add("--encoding", metavar="NAME", help="the encoding of a text file, such as cp1251 (default: detected)")
    add(
        "--decimal",
        choices=(".", ","),
        metavar="MARK",
        help="the decimal mark, '.' or ',', for a table in which 1,234 could be read both ways",
    )
    return parser
