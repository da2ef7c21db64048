"""`Report`: the result of one experiment, fresh or loaded."""

import copy
import os
from dataclasses import dataclass, field
from pathlib import Path

from bench.render import markdown, terminal
from bench.report import files
from bench.report.envelope import envelope_of
from bench.report.reading import read_saved
from bench.report.strict import Json, dumps
from bench.report.view import View


@dataclass(frozen=True, repr=False)
class Report:
    """Comes from `bench.run` or `bench.load`. Printing it gives the summary."""

    _content: Json
    _log: str = field(default="", compare=False)
    _envelope: Json | None = field(
        default=None, compare=False
    )  # version 1's, which was written and not computed

    @property
    def practical_verdict(self) -> str:
        """helps, harms, neutral, inconclusive or invalid."""
        return self._view.practical_verdict

    @property
    def system_verdict(self) -> str:
        """worked, partial or failed: the result together with its mechanism and its doubts."""
        return self._view.system_verdict

    def to_dict(self) -> Json:
        """The content of `bench_report.json`, as a copy."""
        return copy.deepcopy(self._content)

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Writes the report's files, and returns the folder.

        Raises:
            InputError: The folder cannot be written, or holds another experiment or other results.
        """
        others = {files.README: markdown.readme(self._view), files.LOG: self._log}
        envelope = self._envelope or envelope_of(self._view, [files.REPORT, files.ENVELOPE, *others])
        texts = {files.REPORT: dumps(self._content), files.ENVELOPE: dumps(envelope), **others}
        return files.write_run(Path(folder).expanduser(), self._content, texts)

    @property
    def _view(self) -> View:
        return View(self._content)

    def __str__(self) -> str:
        return terminal.as_text(self._view)

    __repr__ = __str__

    def _repr_markdown_(self) -> str:
        return markdown.readme(self._view)


def load(path: str | os.PathLike[str]) -> Report:
    """Opens a run's folder, or a report of any version in a file. No code in it is run."""
    path = Path(path).expanduser()
    saved = read_saved(path)
    envelope = saved.envelope if saved.report["bench_version"] == 1 else None
    return Report(saved.report, files.read_log(path), envelope)
