"""Reads saved reports of versions 1 and 2 into records. Nothing in a file is ever run."""

import contextlib
import os
from dataclasses import dataclass
from pathlib import Path

from bench.core.errors import InputError
from bench.core.record import Json, finite
from bench.core.text import plain
from bench.data.embedded_json import json_values
from bench.data.files import read_text
from bench.report.envelope import Envelope
from bench.report.legacy import respelled
from bench.report.record import BENCH_VERSION, RunRecord

REPORT, ENVELOPE, SUITE = "bench_report.json", "verdict.json", "suite_report.json"


@dataclass(frozen=True)
class SavedReport:
    """A report both as its file's content, which is what gets saved again, and as a record."""

    content: Json
    record: RunRecord
    envelope_content: Json | None

    @property
    def envelope(self) -> Envelope:
        return Envelope.parse(self.envelope_content or {}, ENVELOPE, lenient=True)


def parse_report(content: Json, source: str = "The report") -> RunRecord:
    # Many scripts wrote version 1, each with its own habits, and all of them must open.
    return RunRecord.parse(content, source, lenient=content.get("bench_version") == 1)


def read_report(path: str | os.PathLike[str]) -> RunRecord:
    """The report in a run's folder, or in a file: bare, inside its envelope, or amid other text."""
    return _read_file(_file_at(Path(path))).record


def read_saved(path: str | os.PathLike[str]) -> SavedReport:
    """The report at a path, with the envelope that wraps it or lies beside it in its folder.

    Version 2's content is as written. Version 1 takes version 2's spellings, with None for what it lacks.
    NaN and infinity, which strict JSON cannot hold, become None. An envelope beside the report only repeats
    it, so a damaged one is passed over.
    """
    saved, beside = _read_file(_file_at(Path(path))), Path(path, ENVELOPE)
    if saved.envelope_content is None and os.path.isfile(beside):
        with contextlib.suppress(InputError):
            return SavedReport(saved.content, saved.record, _read_file(beside).envelope_content)
    return saved


def _file_at(path: Path) -> Path:
    if path.name == SUITE or os.path.isfile(path / SUITE):
        raise InputError(
            f"{plain(path)} is a suite, not one run. Give the folder of one of its tracks, "
            "or open the whole with bench.load_suite."
        )
    if not os.path.isdir(path):
        return path
    for name in (REPORT, ENVELOPE):
        if os.path.isfile(path / name):
            return path / name
    raise InputError(f"{plain(path)} holds no {REPORT} or {ENVELOPE}. Give the folder of one run.")


def _read_file(path: Path) -> SavedReport:
    source = plain(path)
    found: list[tuple[object, Json | None]] = []  # each report, with the envelope around it
    for value in json_values(read_text(path), source, parse_float=finite, parse_constant=finite):
        for item in value if isinstance(value, list) else [value]:
            if isinstance(item, dict) and "bench_report" in item:
                found.append((item["bench_report"], item))
            elif isinstance(item, dict) and "bench_version" in item:
                found.append((item, None))
    if not found:
        raise InputError(
            f"{source} holds no report: expected a JSON object with `bench_version` or `bench_report`, "
            f"as in a run's {REPORT}."
        )
    if any(other != found[0][0] for other, _ in found):
        raise InputError(f"{source} holds {len(found)} reports that differ. Save each in a file of its own.")
    content, envelope = next((each for each in found if each[1]), found[0])
    if not isinstance(content, dict):
        raise InputError(f"{source}: `bench_report` must be the report itself, not {content!r:.60}.")
    version = content.get("bench_version")
    if isinstance(version, bool) or version not in (1, BENCH_VERSION):
        advice = " Upgrade pairedbench to read it." * (isinstance(version, int) and version > BENCH_VERSION)
        raise InputError(f"{source} has bench_version {version!r:.60}; only 1 and 2 are known.{advice}")
    content = respelled(content) if version == 1 else content
    return SavedReport(content, parse_report(content, source), envelope)
