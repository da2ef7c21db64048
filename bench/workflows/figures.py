"""Finds the plots of any saved result, and writes a plot as a file."""

import io
import os
from pathlib import Path
from typing import NamedTuple

from bench.core.errors import InputError
from bench.core.text import plain
from bench.report.document.blocks import Document
from bench.report.document.plots import Plot
from bench.report.document.spreadsheet import csv_text
from bench.report.reading import ENVELOPE, REPORT, SUITE
from bench.report.report import document_of, load
from bench.workflows.board import pairs_description
from bench.workflows.board.layout import board_of, require_runs
from bench.workflows.board.pairs import pairs_of
from bench.workflows.scale import description as scaling
from bench.workflows.scale.record import SCALING, read_scaling
from bench.workflows.suite import description as suite
from bench.workflows.suite.report import read_suite

_SIGNED = "python -m bench figure"
_LARGEST = 2**25  # bytes; no plot is so large


class _Format(NamedTuple):
    opening: bytes  # the first bytes, which differ in a paper that includes the plot, or in an edited copy
    metadata: dict[str, str | None]  # signed, and without a date, so that equal plots are equal files


FORMATS = {
    ".pdf": _Format(b"%PDF-1.4\n%\xac\xdc \xab\xba\n", {"Creator": _SIGNED, "CreationDate": None}),
    ".svg": _Format(b'<?xml version="1.0" encoding="utf-8"', {"Creator": _SIGNED, "Date": None}),
    ".png": _Format(b"\x89PNG", {"Software": _SIGNED}),
    ".csv": _Format(b"series,kind,", {}),
}


def document_at(path: Path) -> Document:
    """The document of a run, a suite or a scaling study. Any other folder gives the pairs of its runs."""

    def file(name: str) -> Path | None:
        return path if path.name == name else path / name if os.path.isfile(path / name) else None

    if found := file(SUITE):
        return suite.describe(read_suite(found)[1])
    if found := file(SCALING):
        return scaling.describe(read_scaling(found))
    if not os.path.isdir(path) or file(REPORT) or file(ENVELOPE):
        return document_of(load(path))
    pairs = pairs_of(require_runs(board_of(path)))
    return pairs_description.describe(pairs_description.require_pairs(pairs), None)


def require_room(path: Path) -> None:
    """Refuses a path that names no format, or holds anything but an earlier plot."""
    if (kind := FORMATS.get(path.suffix.lower())) is None:
        raise InputError(f"{plain(path)} must end in one of {', '.join(FORMATS)}, which chooses its format.")
    if os.path.lexists(path) and not _is_a_plot(path, kind):
        raise InputError(
            f"{plain(path)} exists, and this command did not write it. Choose another name, or delete it."
        )


def content_of(plot: Plot, suffix: str) -> str | bytes:
    if (suffix := suffix.lower()) == ".csv":
        return csv_text(*plot.numbers())
    plot.to_figure().savefig(picture := io.BytesIO(), format=suffix[1:], metadata=FORMATS[suffix].metadata)
    return picture.getvalue()


def _is_a_plot(path: Path, kind: _Format) -> bool:
    try:
        if not path.is_file() or path.stat().st_size > _LARGEST:
            return False
        content = path.read_bytes()
    except OSError:
        return False
    is_signed = not kind.metadata or _SIGNED.encode() in content
    return not content or (content.startswith(kind.opening) and is_signed)
