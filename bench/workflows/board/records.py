"""The board for other programs: a flat record for each cell, as CSV or JSON."""

import csv
import io
import math
import re
import statistics
from dataclasses import asdict, dataclass, fields

from bench.core.record import Json, dumps, json_safe
from bench.core.text import plain
from bench.report.fields import number_at, scores_at
from bench.report.view import View
from bench.workflows.board import words
from bench.workflows.board.layout import Board, Cell, Column, Table

BOARD_VERSION = 1

# Where a spreadsheet would see a formula begin. Many locales split a line at semicolons.
_FORMULA = re.compile(r"""(^|;)(?=[\s"]*[-=+@＝＋－＠])""")


@dataclass(frozen=True, kw_only=True)
class Record:
    board_version: int = BOARD_VERSION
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
    idea_params: float | None = None
    idea_flops: float | None = None
    baseline_params: float | None = None
    baseline_flops: float | None = None
    doubts: str
    warnings: str
    failure: str
    path: str


CSV_HEADER = [field.name for field in fields(Record)]


def as_json(board: Board) -> str:
    content = {
        "board_version": BOARD_VERSION,
        "cells": [
            {key: value for key, value in each.items() if key != "board_version"} for each in _records(board)
        ],
        "unreadable": [
            {"path": board.relative(each.path), "reason": each.reason} for each in board.unreadable
        ],
        "warnings": [notice.to_dict() for notice in words.notices(board)],
    }
    return dumps(content)


def as_csv(board: Board) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(CSV_HEADER)
    for record in _records(board):
        writer.writerow(_FORMULA.sub(r"\1'", plain(v)) if isinstance(v, str) else v for v in record.values())
    return text.getvalue()


def _records(board: Board) -> list[Json]:
    return [
        json_safe(asdict(_record(board, table, column, cell)))
        for table in board.tables
        for column in table.columns
        for cell in column.cells
    ]


def _record(board: Board, table: Table, column: Column, cell: Cell) -> Record:
    entry = cell.entry
    return Record(
        table=table.title,
        column=column.title,
        idea=cell.idea,
        rank=cell.rank,
        verdict=cell.verdict.practical,
        gain=entry.gain,
        p_holm=cell.verdict.p_holm,
        track=entry.track,
        n_seeds=entry.n_seeds,
        doubts=" ".join(words.doubts(cell)),
        warnings=" ".join(words.warnings(cell)),
        failure=words.failure(cell),
        path=board.relative(entry.place),
        **(_from_the_report(entry.view) if entry.view else {}),
    )


def _from_the_report(view: View) -> Json:
    version, name = view.provenance.get("track_version"), view.protocol.get("name")
    found: Json = {
        "track_version": None if version is None else str(version),
        "protocol": None if name is None else str(name),
        "baseline": str(view.baseline["name"]),
        "metric": view.metric,
        "metric_direction": view.content["metric_direction"],
        "verdict_alone": view.practical_verdict,
        **{key: number_at(view.comparison, key) for key in ("delta_mean", "alpha", "p_value")},
        **dict(zip(("ci_low", "ci_high"), scores_at(view.comparison, "ci95"), strict=False)),
    }
    for role, arm in (("idea", view.idea), ("baseline", view.baseline)):
        scores = scores_at(arm)
        found[f"{role}_mean"] = number_at(arm, "mean")
        if len(scores) > 1 and all(map(math.isfinite, scores)):
            found[f"{role}_sd"] = statistics.stdev(scores)
        for cost in ("params", "flops"):
            found[f"{role}_{cost}"] = None if number_at(arm, cost) is None else arm[cost]
    return found
