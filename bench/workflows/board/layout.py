"""Arranges saved runs: a table for each protocol, a column for each track as run, a row for each idea."""

import bisect
import itertools
import operator
import os
import statistics
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from bench.core.errors import InputError
from bench.core.files import user_path
from bench.core.record import Json, canonical
from bench.core.text import plain
from bench.core.verdict import DROPPED
from bench.core.warning import codes_of
from bench.report.provenance import Group, Provenance
from bench.report.record import RunRecord
from bench.workflows.board import naming
from bench.workflows.board.entries import Entry, entries_of
from bench.workflows.correction import Corrected, corrected
from bench.workflows.saved_runs import Unreadable, collect, conditions_of, prefixed, users_source

Item = TypeVar("Item")

_MOST_REASONS = 25


@dataclass(frozen=True)
class BoardCell:
    idea: str  # the title of its row
    entry: Entry
    verdict: Corrected
    rank: int | None  # by gain, within its column

    @property
    def doubts(self) -> list[str]:
        return codes_of(self.verdict.doubts)

    @property
    def warnings(self) -> list[str]:
        return codes_of(self.entry.run.warnings) if self.entry.run else []


@dataclass(frozen=True)
class Column:
    title: str
    cells: tuple[BoardCell, ...]  # the best first

    @property
    def run(self) -> RunRecord | None:
        """One of the column's runs, from which to read the conditions that they all share."""
        return next((cell.entry.run for cell in self.cells if cell.entry.run), None)


@dataclass(frozen=True)
class BoardTable:
    title: str
    ideas: tuple[str, ...]  # the titles of its rows, in order
    columns: tuple[Column, ...]
    family: int  # the number of cells that its p-values are corrected for

    @property
    def cells(self) -> list[BoardCell]:
        return [cell for column in self.columns for cell in column.cells]

    @property
    def is_version_1(self) -> bool:
        return self.columns[0].cells[0].entry.is_version_1

    @property
    def confirms(self) -> bool:
        return self.columns[0].cells[0].entry.confirms


@dataclass(frozen=True)
class Board:
    folder: Path
    tables: tuple[BoardTable, ...]
    unreadable: tuple[Unreadable, ...]
    copies: int  # records that repeat another, and are left out

    @property
    def cells(self) -> list[BoardCell]:
        return [cell for table in self.tables for cell in table.cells]

    def relative(self, path: Path) -> str:
        return path.relative_to(self.folder).as_posix()


def board_of(folder: str | os.PathLike[str]) -> Board:
    """The board of all runs under a folder. Raises InputError only if `folder` is not a folder."""
    found = collect(folder)
    entries, unreadable = entries_of(found)
    verdicts: dict[Entry, Corrected] = {}
    # A confirmation tests a shortlist on fresh seeds, so that it need not answer for the whole screen.
    families = {family[0].confirms: family for family in grouped(entries, lambda entry: entry.confirms)}
    for confirms, family in families.items():
        verdicts |= zip(family, corrected([entry.run for entry in family], wins_only=confirms), strict=True)
    dropped = [entry for entry in entries if entry.failure and entry.failure.is_dropped]
    verdicts |= dict.fromkeys(dropped, Corrected(DROPPED, DROPPED, None))  # they have counted, with p = 1

    runs = [entry for entry in entries if entry.run]
    ages = _ages(runs)
    columns = grouped(runs, lambda entry: [_table_key(entry, ages), _column_key(entry)])
    hosts = {entry: entry if entry.run else _host_of(entry, columns) for entry in entries}
    groups = grouped(entries, lambda entry: _table_key(hosts[entry], ages))
    groups.sort(
        key=lambda group: (group[0].is_version_1, not group[0].confirms, ages.get(group[0], 0), -len(group))
    )
    titles = naming.titles([_table_key(hosts[group[0]], ages) for group in groups])
    tables = [
        _table(title, group, hosts, verdicts, len(families[group[0].confirms]))
        for title, group in zip(titles, groups, strict=True)
    ]
    records = len(found.runs) + len(found.failures) + len(found.unreadable)
    return Board(
        user_path(folder), tuple(tables), tuple(unreadable), records - len(entries) - len(unreadable)
    )


def require_runs(board: Board) -> Board:
    if not board.tables:
        reasons = "".join(f"\n  {each.reason}" for each in board.unreadable[:_MOST_REASONS])
        raise InputError(f"{plain(board.folder)} holds no saved run. Give a run's `out`, or runs.{reasons}")
    return board


def _table(
    title: str, entries: list[Entry], hosts: dict[Entry, Entry], verdicts: dict[Entry, Corrected], family: int
) -> BoardTable:
    ideas = dict(zip(entries, naming.idea_titles(entries), strict=True))

    def heading(entry: Entry) -> tuple[str, Json]:
        return _column_key(hosts[entry] if _is_on_the_track_of(entry, hosts[entry]) else entry)

    groups = sorted(grouped(entries, heading), key=lambda group: heading(group[0])[0])
    titles = naming.titles([heading(group[0]) for group in groups])
    columns = [
        Column(name, _cells(group, ideas, verdicts)) for name, group in zip(titles, groups, strict=True)
    ]
    return BoardTable(title, _row_order(columns), tuple(columns), family)


def _cells(
    entries: list[Entry], ideas: dict[Entry, str], verdicts: dict[Entry, Corrected]
) -> tuple[BoardCell, ...]:
    # A version 1 report records too little to tell whether two runs had the same conditions.
    ranked = {entry: -entry.gain for entry in entries if entry.gain is not None and not entry.is_version_1}
    order = sorted(ranked.values())
    cells: dict[str, BoardCell] = {}
    # Which of an idea's runs is its first must not depend on the results.
    for entry in sorted(entries, key=lambda entry: (-entry.n_seeds, entry.run is None)):
        again = (f"{ideas[entry]}, run {number}" for number in itertools.count(2))
        idea = next(name for name in itertools.chain([ideas[entry]], again) if name not in cells)
        rank = 1 + bisect.bisect_left(order, ranked[entry]) if entry in ranked else None
        cells[idea] = BoardCell(idea, entry, verdicts[entry], rank)
    return tuple(sorted(cells.values(), key=lambda cell: (cell.rank is None, cell.rank, cell.idea)))


def _row_order(columns: Sequence[Column]) -> tuple[str, ...]:
    """The ideas in the order of their best rank, so that scores of different columns are never compared."""
    ranks: dict[str, list[int]] = {}
    for column in columns:
        for cell in column.cells:
            ranks.setdefault(cell.idea, []).extend([cell.rank] if cell.rank else [])
    ranked = sorted((min(found), statistics.fmean(found), idea) for idea, found in ranks.items() if found)
    return (*(idea for _, _, idea in ranked), *sorted(idea for idea, found in ranks.items() if not found))


def _table_key(entry: Entry, ages: dict[Entry, int]) -> tuple[str, Json]:
    """The name of an entry's table, and what else its runs share."""
    if entry.is_version_1:
        return "Version 1 reports", {}
    rules, age = entry.config.protocol, ages.get(entry, 0)
    name = rules.name or (entry.run and entry.run.protocol.name) or "unstated"
    title = f"{'Confirmation, protocol' if entry.confirms else 'Protocol'} {name}"
    if age:
        title += f", other track versions{f' ({age})' if age > 1 else ''}"
    # Under v1 the rates are the idea's own, so they set columns apart, not tables.
    sweep = {} if rules.extras.get("select_on") == "test" else entry.config.sweep.extras
    return title, prefixed("protocol", rules.extras) | prefixed("sweep", sweep)


def _column_key(entry: Entry) -> tuple[str, Json]:
    """The name of an entry's column, and what else its runs share."""
    return entry.track, conditions_of(entry.run) if entry.run else prefixed(
        "track", entry.config.track.extras
    )


def _ages(runs: Iterable[Entry]) -> dict[Entry, int]:
    """The number of later versions of each run's track that were run under its protocol."""

    def version(entry: Entry) -> tuple[float, str]:
        provenance = entry.run.provenance if entry.run else Provenance()
        stated = provenance.track_version
        return stated if isinstance(stated, int | float) else 0, canonical(
            [stated, users_source(provenance, "track")]
        )

    ages: dict[Entry, int] = {}
    for group in grouped(runs, lambda entry: [_table_key(entry, {}), entry.track]):
        versions = sorted(set(map(version, group)), reverse=True)
        ages |= {entry: versions.index(version(entry)) for entry in group}
    return ages


def _host_of(failed: Entry, columns: Sequence[list[Entry]]) -> Entry:
    """The run beside which a failure is shown: the nearest on disk among those with a matching config."""
    alike = [
        runs
        for runs in columns
        if runs[0].confirms == failed.confirms
        and not runs[0].is_version_1
        and _agrees(failed.config.protocol, runs[0].config.protocol)
        and failed.config.sweep.name in ("", runs[0].config.sweep.name)
    ]
    alike = [runs for runs in alike if _is_on_the_track_of(failed, runs[0])] or alike

    def nearness(run: Entry) -> int:
        return len(list(itertools.takewhile(bool, map(operator.eq, failed.path.parts, run.path.parts))))

    return max(itertools.chain.from_iterable(alike), key=nearness, default=failed)


def _is_on_the_track_of(failed: Entry, run: Entry) -> bool:
    asked, ran = failed.config, run.config
    is_named_alike = failed.track == run.track or (asked.track.name and asked.track.name == ran.track.name)
    return (
        bool(is_named_alike)
        and _agrees(asked.track.replace(name=""), ran.track)
        and _agrees(asked.model, ran.model)
    )


def _agrees(asked: Group, ran: Group) -> bool:
    """Whether a failure's config fits a run's. It may lack defaults, or spell a list differently."""
    options = {key: value for key, value in asked.extras.items() if isinstance(value, str | int | float)}
    return asked.name in ("", ran.name) and all(
        ran.extras.get(key) == value for key, value in options.items()
    )


def grouped(items: Iterable[Item], key: Callable[[Item], object]) -> list[list[Item]]:
    groups: dict[str, list[Item]] = {}
    for item in items:
        groups.setdefault(canonical(key(item)), []).append(item)
    return list(groups.values())
