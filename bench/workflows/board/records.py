"""The board for other programs: a flat record for each cell, as CSV or JSON."""

from collections.abc import Iterator

from bench.core.record import Json, Record, dumps, json_safe
from bench.report.document.spreadsheet import csv_text
from bench.workflows.board import pairs_description
from bench.workflows.board.description import cause, warnings_of
from bench.workflows.board.layout import Board, BoardCell
from bench.workflows.board.pairs import BoardPairs

BOARD_VERSION = 1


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


class PairRecord(Record):
    table: str
    column: str
    idea: str
    other: str  # the one with the better mean
    winner: str | None
    gain: float
    delta_mean: float
    p_value: float
    p_holm: float
    n_seeds: int
    n_pairs: int
    fewest_seeds: int
    too_few_seeds: bool
    track: str
    metric: str
    metric_direction: str


CSV_HEADER = ["board_version", *CellRecord.model_fields]


def as_json(board: Board) -> str:
    return dumps(json_safe(_content(board)))


def pairs_as_json(pairs: BoardPairs) -> str:
    board = pairs.board
    left_out = [{"path": board.relative(cell.entry.place), "reason": why} for cell, why in pairs.left_out]
    more = {"pairs": list(_pair_records(pairs)), "left_out": left_out}
    return dumps(
        json_safe(_content(board) | more | {"pair_warnings": list(pairs_description.warnings_of(pairs))})
    )


def pairs_as_csv(pairs: BoardPairs) -> str:
    rows = ((BOARD_VERSION, *each.to_dict().values()) for each in _pair_records(pairs))
    return csv_text(["board_version", *PairRecord.model_fields], rows)


def _content(board: Board) -> Json:
    return {
        "board_version": BOARD_VERSION,
        "cells": list(_records(board)),
        "unreadable": [
            {"path": board.relative(each.path), "reason": each.reason} for each in board.unreadable
        ],
        "warnings": list(warnings_of(board)),
    }


def as_csv(board: Board) -> str:
    return csv_text(CSV_HEADER, ((BOARD_VERSION, *each.to_dict().values()) for each in _records(board)))


def _records(board: Board) -> Iterator[CellRecord]:
    for table in board.tables:
        for column in table.columns:
            yield from (_record(board, table.title, column.title, cell) for cell in column.cells)


def _pair_records(pairs: BoardPairs) -> Iterator[PairRecord]:
    for group in pairs.groups:
        run, too_few_seeds = group.run, group.has_too_few_seeds
        for pair in group.pairs:
            yield PairRecord(
                table=group.table.title,
                column=group.title,
                idea=pair.idea.name,
                other=pair.other.name,
                winner=group.winner(pair),
                gain=pair.gain,
                delta_mean=pair.delta_mean,
                p_value=pair.p_value,
                p_holm=pair.p_holm,
                n_seeds=len(run.seeds),
                n_pairs=group.family,
                fewest_seeds=group.fewest_seeds,
                too_few_seeds=too_few_seeds,
                track=run.track,
                metric=run.metric,
                metric_direction=run.metric_direction,
            )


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
