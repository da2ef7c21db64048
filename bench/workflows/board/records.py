"""The board for other programs: a flat record for each cell, as CSV or JSON."""

import csv
import io
import re
from collections.abc import Iterator

from bench.core.record import Record, dumps, json_safe
from bench.core.text import plain
from bench.workflows.board.description import cause, warnings_of
from bench.workflows.board.layout import Board, BoardCell

BOARD_VERSION = 1

# Where a spreadsheet would see a formula begin. Many locales split a line at semicolons.
_FORMULA = re.compile(r"""(^|;)(?=[\s"]*[-=+@＝＋－＠])""")


class CellRecord(Record):
    table: str
    column: str
    idea: str
    rank: int | None
    verdict: str
    gain: float | None
    p_holm: float | None
    track: str
    track_version: str | None = None
    protocol: str | None = None
    baseline: str | None = None
    metric: str | None = None
    metric_direction: str | None = None
    n_seeds: int
    idea_mean: float | None = None
    idea_sd: float | None = None
    baseline_mean: float | None = None
    baseline_sd: float | None = None
    delta_mean: float | None = None
    ci_low: float | None = None
    ci_high: float | None = None
    alpha: float | None = None
    p_value: float | None = None
    verdict_alone: str | None = None
    idea_params: int | None = None
    idea_flops: int | float | None = None
    baseline_params: int | None = None
    baseline_flops: int | float | None = None
    doubts: str
    warnings: str
    failure: str
    path: str


CSV_HEADER = ["board_version", *CellRecord.model_fields]


def as_json(board: Board) -> str:
    content = {
        "board_version": BOARD_VERSION,
        "cells": list(_records(board)),
        "unreadable": [
            {"path": board.relative(each.path), "reason": each.reason} for each in board.unreadable
        ],
        "warnings": list(warnings_of(board)),
    }
    return dumps(json_safe(content))


def as_csv(board: Board) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(CSV_HEADER)
    for record in _records(board):
        values = BOARD_VERSION, *record.to_dict().values()
        writer.writerow(_FORMULA.sub(r"\1'", plain(v)) if isinstance(v, str) else v for v in values)
    return text.getvalue()


def _records(board: Board) -> Iterator[CellRecord]:
    for table in board.tables:
        for column in table.columns:
            yield from (_record(board, table.title, column.title, cell) for cell in column.cells)


def _record(board: Board, table: str, column: str, cell: BoardCell) -> CellRecord:
    record = CellRecord(
        table=table,
        column=column,
        idea=cell.idea,
        rank=cell.rank,
        verdict=cell.verdict.practical,
        gain=cell.entry.gain,
        p_holm=cell.verdict.p_holm,
        track=cell.entry.track,
        n_seeds=cell.entry.n_seeds,
        doubts=" ".join(cell.doubts),
        warnings=" ".join(cell.warnings),
        failure=cause(cell),
        path=board.relative(cell.entry.place),
    )
    if (run := cell.entry.run) is None:
        return record
    version, (low, high) = run.provenance.track_version, run.comparison.ci95 or (None, None)
    return record.replace(
        track_version=None if version is None else str(version),
        protocol=run.protocol.name or None,
        baseline=run.baseline.name,
        metric=run.metric,
        metric_direction=run.metric_direction,
        idea_mean=run.idea.mean,
        idea_sd=run.idea.sample_std,
        baseline_mean=run.baseline.mean,
        baseline_sd=run.baseline.sample_std,
        delta_mean=run.comparison.delta_mean,
        ci_low=low,
        ci_high=high,
        alpha=run.comparison.alpha,
        p_value=run.comparison.p_value,
        verdict_alone=run.verdict.practical,
        idea_params=run.idea.params,
        idea_flops=run.idea.flops,
        baseline_params=run.baseline.params,
        baseline_flops=run.baseline.flops,
    )
