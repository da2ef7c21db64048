"""Header rows among the data: units or further names below the names, and the header of a joined file."""

import itertools
from dataclasses import replace

import numpy as np

from bench.data.tables.numbers import has_digit, is_missing, is_number
from bench.data.tables.summaries import without_rows
from bench.data.tables.table import DataTable

_SAMPLE = 50  # the last rows, which tell what a column holds


def lower_header(table: DataTable) -> list[list[str]]:
    """Further header rows: the first rows that have words or a dash where others have numbers or dates.

    A row is data if it has a number, a date, or a word that recurs in its column, such as a class or an arm.
    """
    columns = [[cell for cell in own if not is_missing(cell)] for own in table.cells[-_SAMPLE:].T.tolist()]
    numeric = [2 * sum(map(is_number, own)) > len(own) for own in columns]
    with_digits = [2 * sum(map(has_digit, own)) > len(own) for own in columns]

    def is_header(cells: list[str]) -> bool:
        words = {at: cell for at, cell in enumerate(cells) if not is_missing(cell)}
        return (
            any(with_digits[at] for at, cell in enumerate(cells) if at in words or cell == "-")
            and not any(is_number(cell) if numeric[at] else has_digit(cell) for at, cell in words.items())
            and all((table.cells[:, at] == cell).sum() == 1 for at, cell in words.items())
        )

    return list(itertools.takewhile(is_header, table.cells[:_SAMPLE].tolist())) if table.header else []


def without_lower_header(table: DataTable) -> DataTable:
    return without_rows(table, table.rows[: len(lower_header(table))].tolist(), "more of the header")


def without_repeated_header(table: DataTable) -> DataTable:
    """The table without rows that repeat its header. In a table of words alone they may be data, and stay."""
    named = {at: name for at, name in enumerate(table.names) if name not in table.index}
    if table.header and any(is_number(table.cells[-1, at]) > is_number(name) for at, name in named.items()):
        again = np.logical_and.reduce([table.cells[:, at] == name for at, name in named.items()])
        table = without_rows(table, table.rows[again].tolist(), "the header again")
    return table


def with_lower_names(table: DataTable) -> DataTable:
    """The table with the names of a multi-level header, as pandas writes one.

    A repeated name takes on the words below it, and a lone word names the index.
    """
    names, lower = list(table.names), lower_header(table)
    if len(lower) > 1 and not any(lower[-1][1:]):
        names[0] = lower.pop()[0]
    for at, name in enumerate(table.names if lower else ()):
        if table.names.count(name) > 1:
            names[at] = " ".join(filter(None, (name, *(cells[at] for cells in lower))))
    index = tuple(new for old, new in zip(table.names, names, strict=True) if old in table.index)
    return replace(table, names=tuple(names), index=index)
