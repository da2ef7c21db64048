"""`SuiteReport`, and its folder: three files of its own, beside a folder for each track."""

import contextlib
import copy
import os
from collections.abc import Container, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from bench.core.errors import InputError
from bench.core.files import user_path
from bench.core.record import Json, dumps
from bench.core.text import plain
from bench.report import files
from bench.report.document import html, markdown, plots, terminal
from bench.report.document.blocks import Document
from bench.report.failure import FAILURE, Failure, read_failure
from bench.report.reading import REPORT, SUITE, read_report
from bench.report.record import RunRecord
from bench.report.report import Report, load, record_of
from bench.workflows.correction import gains_of
from bench.workflows.suite.description import describe
from bench.workflows.suite.record import SUITE_VERSION, SuiteRecord, TrackResult

if TYPE_CHECKING:
    import matplotlib.figure
    import pandas


@dataclass(frozen=True, repr=False)
class SuiteReport:
    """The result of one idea on several tracks, from `bench.run_suite` or `bench.load_suite`.

    It prints as its summary, and shows as its page in a notebook.
    """

    _content: Json  # as it is stored, so that keys of a later release survive
    _outcomes: Mapping[str, Report | Failure] = field(default_factory=dict, compare=False)
    _record: SuiteRecord = field(init=False, compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "_record", SuiteRecord.parse(self._content, "The suite's report"))

    @property
    def practical_verdict(self) -> str:
        """The verdict across the tracks: helps, harms, neutral or inconclusive.

        If no track gave scores, it is invalid or failed.
        """
        return self._record.practical_verdict

    @property
    def reports(self) -> dict[str, Report]:
        """Each track's own report, by the name of its folder. A track that failed has none."""
        return {track: each for track, each in self._outcomes.items() if isinstance(each, Report)}

    def to_dict(self) -> Json:
        """The content of `suite_report.json`, as a copy."""
        return copy.deepcopy(self._content)

    def figure(self, name: str | None = None) -> "matplotlib.figure.Figure":
        """The plot of each track's gain, at the width of a paper's column. Needs matplotlib.

        Args:
            name: The plot's name. A suite has only "gains".
        """
        return plots.named(describe(self._record), name).to_figure()

    def to_frame(self, figure: str = "gains") -> "pandas.DataFrame":
        """The numbers that a plot draws, as a table. Needs pandas.

        Args:
            figure: The plot's name. A suite has only "gains".
        """
        return plots.named(describe(self._record), figure).to_frame()

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Writes the suite's files and a folder for each of its tracks, and returns the folder.

        Raises:
            InputError: The folder cannot be written, or holds another suite or other results.
        """
        root = user_path(folder)
        _require_folder_names(self._record)
        with files.locked(root):
            self._write(root)
        return root

    def _write(self, root: Path) -> None:
        _require_nothing_lost(root, self._record, self.reports)
        for track, report in self.reports.items():  # every refusal comes before the first write
            files.require_nothing_lost(root / track, record_of(report))
        for track, outcome in self._outcomes.items():
            outcome.save(root / track)
        saved = [
            track
            for track, result in self._record.tracks.items()
            if not result.failure and os.path.isfile(root / track / files.PAGE)
        ]
        document = self._document(saved)
        texts = {
            SUITE: dumps(self._content),
            files.README: markdown.write(document),
            files.PAGE: html.write(document),
        }
        files.write_files(root, texts)

    def _document(self, saved: Container[str] = ()) -> Document:
        return describe(self._record, saved, {track: record_of(each) for track, each in self.reports.items()})

    def __str__(self) -> str:
        return terminal.write(describe(self._record))

    __repr__ = __str__

    def _repr_markdown_(self) -> str:
        return markdown.write(self._document())

    def _repr_html_(self) -> str:
        return html.fragment(self._document())


def load_suite(path: str | os.PathLike[str]) -> SuiteReport:
    """Opens a saved suite, without running any code in it.

    Its `reports` has only the tracks whose folders still hold the results that the suite was made from.

    Args:
        path: The suite's folder, or its `suite_report.json`.
    """
    path = user_path(path)
    if os.path.isdir(path):
        path /= SUITE
    content, record = read_suite(path)
    outcomes: dict[str, Report | Failure] = {}
    for track, result in record.tracks.items():
        with contextlib.suppress(InputError):
            if result.failure:
                outcomes[track] = read_failure(path.parent / track / FAILURE)
            elif _was_made_from(result, record_of(report := load(path.parent / track))):
                outcomes[track] = report
    return SuiteReport(content, outcomes)


def require_room(folder: Path, suite: str, tracks: Container[str]) -> SuiteRecord | None:
    """Refuses a folder that cannot take this suite, and returns the earlier report of it there."""
    files.require_writable(folder)
    if not os.path.lexists(folder / SUITE):
        if taken := [name for name in (REPORT, files.README, files.PAGE) if os.path.lexists(folder / name)]:
            raise InputError(f"{folder} holds a {taken[0]} that is not a suite's. Choose another `out`.")
        return None
    try:
        _, earlier = read_suite(folder / SUITE)
    except InputError as error:
        raise InputError(
            f"{folder} holds a suite's report that cannot be read. Choose another `out`. {error}"
        ) from None
    if earlier.suite != suite:
        raise InputError(
            f"{folder} holds the suite {earlier.suite}, not {suite}. Choose another `out`, or delete it."
        )
    if others := [track for track in earlier.tracks if track not in tracks]:
        raise InputError(f"{folder} holds a suite that has the track {others[0]} too. Choose another `out`.")
    return earlier


def read_suite(path: Path) -> tuple[Json, SuiteRecord]:
    content = files.read_versioned(path, "suite_version", SUITE_VERSION)
    _require_folder_names(record := SuiteRecord.parse(content, plain(path)))
    return content, record


def _require_folder_names(record: SuiteRecord) -> None:
    for track in record.tracks:
        if not track.strip(".") or track != plain(track) or set(track) & set("/\\"):
            raise InputError(f"A suite's track must have a plain folder's name, not {track!r:.80}.")


def _require_nothing_lost(folder: Path, record: SuiteRecord, coming: Container[str]) -> None:
    """Refuses to replace an earlier summary, except by the same results or those in its tracks' folders.

    `coming` has the tracks whose reports are about to be saved there.
    """
    earlier = require_room(folder, record.suite, record.tracks)
    for track, before in earlier.tracks.items() if earlier else ():
        now = record.tracks[track]
        is_same = (before.experiment, before.per_seed_gains) == (now.experiment, now.per_seed_gains)
        if not (before.failure or is_same or track in coming or _is_in(folder / track, now)):
            raise InputError(
                f"{folder} holds other results for the track {track}. Choose another `out`, or delete it."
            )


def _was_made_from(result: TrackResult, run: RunRecord) -> bool:
    return (result.experiment, result.per_seed_gains) == (
        run.provenance.experiment,
        gains_of(run).per_seed.tolist(),
    )


def _is_in(place: Path, result: TrackResult) -> bool:
    if result.failure:  # while the earlier report is there, so must be the summary made from it
        return os.path.lexists(place / FAILURE) and not os.path.lexists(place / REPORT)
    try:
        return _was_made_from(result, read_report(place))
    except InputError:
        return False
