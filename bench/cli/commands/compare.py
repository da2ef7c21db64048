"""`python -m bench compare FILE`: a verdict on a table of scores, or on the ideas of two saved runs."""

import argparse
from dataclasses import replace

from bench.cli.commands import add_direction, parser_for
from bench.cli.output import print_result
from bench.core.errors import InputError
from bench.data.tables.reading import read_table
from bench.stats.comparison import ALPHA, check_settings
from bench.workflows.compare.compare import Question, compare_arms, compare_tasks
from bench.workflows.compare.conditions import Condition
from bench.workflows.compare.runs import compare_runs
from bench.workflows.compare.score_table import ScoreColumns, arms_by_task

_EXAMPLES = """examples:
  a column per arm:  python -m bench compare scores.csv --baseline gru --idea gated --lower-is-better
  a row per run:     python -m bench compare runs.csv --arm model --score loss --baseline gru --idea gated
  two saved runs:    python -m bench compare runs/first runs/second
"""
_FOR_RUNS = ("file", "second", "margin", "effect", "json")


def main(argv: list[str]) -> int:
    given = _parser().parse_args(argv)
    if given.second is not None:
        asked_for = vars(given) | {"lower_is_better": given.higher_is_better is False}
        if unused := [name for name, value in asked_for.items() if value and name not in _FOR_RUNS]:
            raise InputError(
                f"--{unused[0].replace('_', '-')} is for a table, and two paths are two saved runs."
            )
        print_result(compare_runs(given.file, given.second, given.margin, given.effect), given.json)
        return 0
    if given.baseline is None or given.idea is None:
        raise InputError("A table needs --baseline and --idea, and a saved run needs a second one.")
    check_settings(ALPHA, given.margin, given.effect)
    paired = not given.unpaired
    columns = ScoreColumns(given.baseline, given.idea, given.arm, given.score, given.seed, given.task)
    conditions = list(map(Condition.parse, given.where))
    table = read_table(
        given.file, columns.names(), sheet=given.sheet, decimal=given.decimal, encoding=given.encoding
    )
    arms, directions, warnings = arms_by_task(table, columns, paired, given.higher_is_better, conditions)
    asked = {
        task: Question(higher, paired, given.margin, given.effect) for task, higher in directions.items()
    }
    result = compare_arms(arms[""], asked[""]) if columns.task is None else compare_tasks(arms, asked)
    print_result(replace(result, warnings=(*warnings, *result.warnings)), given.json)
    return 0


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
    add("file", metavar="FILE", help="CSV, TSV, whitespace-separated text, Excel, JSON, Parquet or NPZ")
    add("second", nargs="?", metavar="RUN", help="a saved run, whose idea meets that of the run in FILE")
    add("--baseline", metavar="NAME", help="its column, or its value in the --arm column")
    add("--idea", metavar="NAME", help="its column, or its value in the --arm column")
    add_direction(parser, "the score")
    add("--unpaired", action="store_true", help="the arms' runs share no data, order or initialisation")
    add(
        "--margin",
        type=_fraction,
        metavar="FRACTION",
        help="test for equivalence within this fraction of the baseline's mean, such as 0.05 or 5%%",
    )
    add("--effect", type=_fraction, metavar="FRACTION", help="the change that seeds_needed is for (0.1)")
    add = parser.add_argument_group("the table's layout").add_argument
    add("--arm", metavar="COLUMN", help="names the arm, in a table with one row per run")
    add("--score", metavar="COLUMN", help="holds the score, in a table with one row per run")
    add("--seed", metavar="COLUMN", help="holds the seed (default: a column named seed)")
    add("--task", metavar="COLUMN", help="compare each task on its own, under Holm's correction")
    add(
        "--where",
        action="append",
        default=[],
        metavar="COLUMN=VALUE",
        help="use only these rows; also COLUMN=A,B and COLUMN!=VALUE; may be repeated",
    )
    add("--sheet", metavar="NAME", help="the sheet of a workbook with several tables")
    add("--encoding", metavar="NAME", help="of a text file, such as cp1251 (default: detected)")
    add("--decimal", choices=(".", ","), metavar="MARK", help=". or , where 1,234 could be read both ways")
    return parser
