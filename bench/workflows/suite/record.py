"""`SuiteReport`: the result of one idea on several tracks, fresh or loaded."""

import contextlib
import copy
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from bench.core.errors import InputError
from bench.core.files import user_path
from bench.core.record import Json, dumps
from bench.report import files as run_files
from bench.report.failure import FAILURE, Failure, keep_record, read_failure
from bench.report.fields import object_at
from bench.report.reading import SUITE_FILE
from bench.report.record import Report, load
from bench.report.render import terminal
from bench.report.view import View
from bench.workflows.suite import files, page, texts
from bench.workflows.suite.words import SuiteView


@dataclass(frozen=True, repr=False)
class SuiteReport:
    """Comes from `bench.run_suite` or `bench.load_suite`. It prints as its summary, and shows as its page."""

    _content: Json
    _outcomes: Mapping[str, Report | Failure] = field(default_factory=dict, compare=False)

    @property
    def practical_verdict(self) -> str:
        """Across the tracks: helps, harms, neutral or inconclusive; without any scores, invalid or failed."""
        return self._content["practical_verdict"]

    @property
    def reports(self) -> dict[str, Report]:
        """Each track's own report, by the name of its folder. A track that failed has none."""
        return {track: each for track, each in self._outcomes.items() if isinstance(each, Report)}

    def to_dict(self) -> Json:
        """The content of `suite_report.json`, as a copy."""
        return copy.deepcopy(self._content)

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Writes the suite's files and a folder for each of its tracks, and returns the folder.

        Raises:
            InputError: The folder cannot be written, or holds another suite or other results.
        """
        root, view = user_path(folder), SuiteView(self._content)
        files.require_folder_names(view.tracks)
        files.require_nothing_lost(root, self._content, self.reports)
        for track, report in self.reports.items():  # every refusal comes before the first write
            run_files.require_room(root / track, View(report.to_dict()).experiment)
        for track, outcome in self._outcomes.items():
            _save_track(outcome, root / track)
        linked = {
            track
            for track, entry in view.tracks.items()
            if not entry.get("failure") and os.path.isfile(root / track / run_files.PAGE)  # noqa: PTH113
        }
        written = {
            SUITE_FILE: dumps(self._content),
            run_files.README: texts.readme(view, linked),
            run_files.PAGE: page.as_document(view, linked),
        }
        files.write_suite(root, written)
        return root

    def __str__(self) -> str:
        return terminal.rendered(texts.summary(SuiteView(self._content)))

    __repr__ = __str__

    def _repr_markdown_(self) -> str:
        return texts.readme(SuiteView(self._content), linked=())

    def _repr_html_(self) -> str:
        return page.as_fragment(SuiteView(self._content))


def show(suite: SuiteReport) -> None:
    """Prints the summary, in colour where the output is a terminal."""
    terminal.display(texts.summary(SuiteView(suite.to_dict())))


def load_suite(path: str | os.PathLike[str]) -> SuiteReport:
    """Opens a suite's folder, or its `suite_report.json`. No code in it is run.

    Its `reports` are those whose folders still hold what the suite was made from.
    """
    path = user_path(path)
    if os.path.isdir(path):  # noqa: PTH112 (Path.is_dir can raise)
        path /= SUITE_FILE
    content = files.read_suite(path)
    outcomes: dict[str, Report | Failure] = {}
    for track in content["tracks"]:
        entry, place = object_at(content["tracks"], track), path.parent / track
        with contextlib.suppress(InputError):
            if entry.get("failure"):
                outcomes[track] = read_failure(place / FAILURE)
            elif files.describes(entry, (report := load(place)).to_dict()):
                outcomes[track] = report
    return SuiteReport(content, outcomes)


def _save_track(outcome: Report | Failure, place: Path) -> None:
    try:
        if isinstance(outcome, Report):
            outcome.save(place)
        elif not os.path.lexists(place / run_files.REPORT):
            keep_record(place, outcome)
    except OSError as error:
        raise InputError(f"Cannot write to {place}: {error.strerror}. Choose another folder.") from None
