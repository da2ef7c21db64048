"""`Report`: the result of one experiment, fresh or loaded."""

import copy
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from bench.core.errors import InputError, require_choice, unknown
from bench.core.files import user_path
from bench.core.record import Json, dumps
from bench.report import files
from bench.report.archive import CURVES, WEIGHTS, Archive, nested, read_archive
from bench.report.envelope import envelope_of
from bench.report.frame import frame_of
from bench.report.reading import read_saved
from bench.report.render import markdown, paper, terminal
from bench.report.render.page import report as page
from bench.report.view import View

if TYPE_CHECKING:
    import pandas

    from bench.core.idea import Idea
    from bench.core.track import Track
    from bench.experiment.plan import Named


@dataclass(frozen=True, repr=False)
class Report:
    """Comes from `bench.run` or `bench.load`. Printing it gives the summary; a notebook shows its page.

    An `arm` is "idea", "baseline", or where they were run "ablation", "matched_params", "matched_flops"
    or "matched_time". A `seed` is one of `protocol.seeds`, by default the first.
    """

    _content: Json
    _log: str = field(default="", compare=False)
    # Version 1's, which was written and not computed.
    _envelope: Json | None = field(default=None, compare=False)
    _archive: Archive = field(default_factory=Archive, compare=False)
    # The idea, the baseline and the track of a fresh report.
    _code: Mapping[str, Any] = field(default_factory=dict, compare=False)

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

    def to_frame(self) -> "pandas.DataFrame":
        """One row for each arm and seed, with its test score and its cost. Needs pandas."""
        return frame_of(self._view)

    def to_table(self, style: str = "markdown") -> str:
        """A table for a paper, with its caption, as "markdown" or "latex"."""
        require_choice("style", style, list(paper.STYLES))
        if self.practical_verdict == "invalid":
            raise InputError("This report is invalid, so it has no scores to put in a table.")
        return paper.STYLES[style](paper.table_of(self._view))

    def curves(self, arm: str = "idea") -> dict[str, np.ndarray]:
        """An arm's learning curves, with a row for each seed.

        `loss`, `gradient_norm` and `update_norm` have a column for each step. `validation`, the track's
        score, has one for each of `validation_steps`.
        """
        return {name: curve.copy() for name, curve in self._archive.require(self._role(arm), CURVES).items()}

    def weights(self, arm: str = "idea", seed: int | None = None) -> dict[str, Any]:
        """One seed's trained `params` and `state` (such as batch statistics), as nested dicts of arrays."""
        return {"state": {}, **nested(self._weights(self._role(arm), seed))}

    def predictor(
        self,
        arm: str = "idea",
        seed: int | None = None,
        *,
        idea: "Idea | Named | None" = None,
        baseline: "Idea | Named | None" = None,
        track: "Track | Named | None" = None,
    ) -> Callable[[ArrayLike], np.ndarray]:
        """One seed's trained model, as a function from a batch of the track's inputs to its predictions.

        A loaded report rebuilds what is built in. It runs no other code by itself, so pass your own
        `idea`, `baseline` or `track` as you passed it to `bench.run`.

        Raises:
            InputError: Something must be passed, or the saved weights do not fit what was.

        Example:
            >>> predict = bench.load("runs/gated").predictor(seed=3, idea="gated.py")
            >>> predict(x)  # x: (examples, time, features)
        """
        role = self._role(arm)
        weights = self._weights(role, seed)
        from bench.experiment.restore import restore  # with it comes JAX

        parts = {"idea": idea, "baseline": baseline, "track": track}
        passed = {part: given for part, given in parts.items() if given is not None}
        as_run = bool(self._code) and not passed
        return restore(self._view, role, weights, {**self._code, **passed}, as_run)

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Writes the report's files, and returns the folder.

        Raises:
            InputError: The folder cannot be written, or holds another experiment or other results.
        """
        view, archive = self._view, self._archive
        others: dict[str, str | bytes] = {
            files.PAGE: page.as_document(view, archive),
            files.README: markdown.readme(view),
            files.LOG: self._log,
            **({files.ARRAYS: archive.to_bytes(view)} if archive.arrays else {}),
        }
        envelope = self._envelope or envelope_of(view, [files.REPORT, files.ENVELOPE, *others])
        texts = {files.REPORT: dumps(self._content), files.ENVELOPE: dumps(envelope), **others}
        return files.write_run(user_path(folder), self._content, texts)

    @property
    def _view(self) -> View:
        return View(self._content)

    def _role(self, arm: str) -> str:
        """The role under which an arm is kept, as one arm may match several measures of cost."""
        view = self._view
        if arm in view.roles:
            return arm
        if arm not in view.further:
            raise unknown("arm", arm, {*view.roles, *view.further})
        name = view.further[arm].get("name")
        return next(role for role, (met, _) in view.comparisons.items() if met.get("name") == name)

    def _weights(self, role: str, seed: int | None) -> dict[str, np.ndarray]:
        stacked, seeds = self._archive.require(role, WEIGHTS), self._view.seeds
        if seed is not None and seed not in seeds:
            raise InputError(f"This report has no seed {seed!r}. Choose from: {', '.join(map(str, seeds))}.")
        row = 0 if seed is None else seeds.index(seed)
        return {path: np.array(rows[row]) for path, rows in stacked.items()}

    def __getstate__(self) -> dict[str, Any]:
        """Without the code, whose closures would keep a worker process from returning its report."""
        return {**vars(self), "_code": {}}

    def __str__(self) -> str:
        return terminal.as_text(self._view)

    __repr__ = __str__

    def _repr_markdown_(self) -> str:
        return markdown.readme(self._view)

    def _repr_html_(self) -> str:
        return page.as_fragment(self._view, self._archive)


def load(path: str | os.PathLike[str]) -> Report:
    """Opens a run's folder, or a report of any version in a file. No code in it is run."""
    path = user_path(path)
    saved = read_saved(path)
    if saved.report["bench_version"] == 1:
        archive = Archive(absence="the earlier bench kept none")
        return Report(saved.report, files.read_log(path), saved.envelope, archive)
    archive = read_archive(files.beside(path, files.ARRAYS), View(saved.report))
    return Report(saved.report, files.read_log(path), None, archive)
