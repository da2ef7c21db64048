"""`Report`: the result of one experiment, fresh or loaded."""

import contextlib
import copy
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from bench.core.catalog import Named
from bench.core.errors import InputError, require_choice, unknown
from bench.core.files import user_path
from bench.core.record import Json, dumps
from bench.report import files
from bench.report.archive import CURVES, Archive, nested, read_archive
from bench.report.arms import learning_rate
from bench.report.description import describe
from bench.report.document import html, latex, markdown, plots, terminal
from bench.report.document.blocks import Document, Paragraph
from bench.report.envelope import envelope_of
from bench.report.failure import remove_failure
from bench.report.methods import methods
from bench.report.paper import paper_table
from bench.report.reading import ENVELOPE, REPORT, parse_report, read_saved
from bench.report.record import RunRecord

if TYPE_CHECKING:
    import matplotlib.figure
    import pandas

    from bench.core.idea import Idea
    from bench.core.track import Track

_STYLES = {"markdown": markdown.write, "latex": latex.write}
_COLUMNS = ["track", "arm", "name", "seed", "score", "diverged", "lr", "params", "flops", "step_s"]


@dataclass(frozen=True, repr=False)
class Report:
    """The result of one experiment, from `bench.run` or `bench.load`.

    Printing it gives the summary, and a notebook shows its page.

    In its methods, an `arm` is "idea", "baseline", or a control that was run: "recipe", "ablation",
    "component_NAME", "switch_KEY", "mechanism", "rest", "matched_params", "matched_flops" or
    "matched_time". A `seed` is one of `protocol.seeds`, by default the first.
    """

    _content: Json  # as it is stored, so that keys of a later release survive
    _log: str = field(default="", compare=False)
    # The `verdict.json` of a version 1 report, which cannot be recomputed from the report.
    _envelope: Json | None = field(default=None, compare=False)
    _archive: Archive = field(default_factory=Archive, compare=False)
    # The idea, the baseline and the track of a fresh report.
    _code: Mapping[str, Any] = field(default_factory=dict, compare=False)
    _record: RunRecord = field(init=False, compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "_record", parse_report(self._content))

    @property
    def practical_verdict(self) -> str:
        """The verdict on the scores: helps, harms, neutral, inconclusive or invalid."""
        return self._record.verdict.practical

    @property
    def system_verdict(self) -> str:
        """The verdict on the scores, the mechanism and the doubts together: worked, partial or failed."""
        return self._record.verdict.system

    def to_dict(self) -> Json:
        """The content of `bench_report.json`, as a copy."""
        return copy.deepcopy(self._content)

    def figure(self, name: str | None = None) -> "matplotlib.figure.Figure":
        """One of the page's plots, at the width of a paper's column. Needs matplotlib.

        Args:
            name: The plot's name, such as "seeds".

        Raises:
            InputError: No plot has this name. The message lists the names.
        """
        return plots.named(document_of(self), name).to_figure()

    def to_frame(self, figure: str | None = None) -> "pandas.DataFrame":
        """A table with a row for each arm and seed, holding its test score and its cost. Needs pandas.

        Its columns are `track`, `arm`, `name`, `seed`, `score`, `diverged`, `lr`, `params`, `flops` and
        `step_s`.

        Args:
            figure: The name of a plot. The table then holds the numbers in that plot instead.
        """
        if figure is not None:
            return plots.named(document_of(self), figure).to_frame()
        record = self._record
        rows = [
            (
                *(record.track, role, arm.name, seed, score, seed in arm.diverged),
                learning_rate(arm.setting_at(row)),
                *map(arm.cost_at(row).of, ("params", "flops", "time")),
            )
            for role, arm in record.arms.items()
            for row, (seed, score) in enumerate(zip(record.seeds, arm.per_seed, strict=False))
        ]
        return plots.data_frame(rows, _COLUMNS)

    def to_table(self, style: str = "markdown") -> str:
        """A table for a paper, with its caption, as "markdown" or "latex"."""
        require_choice("style", style, list(_STYLES))
        if self.practical_verdict == "invalid":
            raise InputError("This report is invalid, so it has no scores to put in a table.")
        return _STYLES[style](paper_table(self._record))

    def to_methods(self, style: str = "markdown") -> str:
        """A paragraph of methods for a paper, to go with `to_table`, as "markdown" or "latex"."""
        require_choice("style", style, list(_STYLES))
        return _STYLES[style](Document("", [Paragraph(methods([self._record]))]))

    def curves(self, arm: str = "idea") -> dict[str, np.ndarray]:
        """An arm's learning curves, with a row for each seed.

        `loss`, `gradient_norm` and `update_norm` have a column for each step. `validation`, the track's
        score, has one for each of `validation_steps`.
        """
        return {name: curve.copy() for name, curve in self._archive.require(self._role(arm), CURVES).items()}

    def weights(self, arm: str = "idea", seed: int | None = None) -> dict[str, Any]:
        """One seed's trained `params` and `state` (such as batch statistics), as nested dicts of arrays.

        `params` has `model`, `head`, and `encoder` if the track trains one.
        """
        return {"state": {}, **nested(self._archive.weights(self._role(arm), self._row(seed)))}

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

        A loaded report rebuilds built-in models and tracks, but runs no other code by itself.

        Args:
            arm: The arm whose model to use.
            seed: The seed whose weights to use.
            idea: Your own idea, as you passed it to `bench.run`.
            baseline: Your own baseline, likewise.
            track: Your own track, likewise.

        Raises:
            InputError: Your own code is needed and was not passed, or the saved weights do not fit it.

        Examples:
            >>> report = bench.run("mlp", baseline="mlp", protocol="quick", seeds=2)
            >>> report.predictor(seed=1)(jax.numpy.zeros((5, 8, 3))).shape  # (examples, time, features)
            (5, 1)
        """
        role, row = self._role(arm), self._row(seed)
        weights = self._archive.weights(role, row)
        from bench.experiment.backends.jax.restore import restore  # imports JAX

        parts = {"idea": idea, "baseline": baseline, "track": track}
        passed = {part: given for part, given in parts.items() if given is not None}
        as_run = bool(self._code) and not passed
        return restore(self, role, row, weights, {**self._code, **passed}, as_run)

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Writes the report's files, and returns the folder.

        Raises:
            InputError: The folder cannot be written, or holds another experiment or other results.
        """
        return self._save(user_path(folder), lambda root: files.require_nothing_lost(root, self._record))

    def _save(self, root: Path, require_room: Callable[[Path], None]) -> Path:
        record, document = self._record, document_of(self)
        others: dict[str, str | bytes] = {
            files.PAGE: html.write(document),
            files.README: markdown.write(document),
            files.LOG: self._log,
            **({files.ARRAYS: self._archive.to_bytes(record)} if self._archive.arrays else {}),
        }
        if (external := record.provenance.external) and external.patch:
            with contextlib.suppress(UnicodeError):  # only in a report that was edited
                others[files.PATCH] = external.patch.encode(errors="surrogateescape")
        envelope = self._envelope or envelope_of(record, self._content, [REPORT, ENVELOPE, *others]).to_dict()
        with files.locked(root):
            require_room(root)
            files.write_files(root, {REPORT: dumps(self._content), ENVELOPE: dumps(envelope), **others})
            remove_failure(root)
        return root

    def _role(self, arm: str) -> str:
        """The role under which an arm is kept, as one arm may match several measures of cost."""
        arms, controls = self._record.arms, self._record.control_arms
        if arm in arms:
            return arm
        if arm not in controls:
            raise unknown("arm", arm, {*arms, *controls})
        return next(role for role, kept in arms.items() if role != "idea" and kept.name == controls[arm].name)

    def _row(self, seed: int | None) -> int:
        seeds = self._record.seeds
        if seed is not None and seed not in seeds:
            raise InputError(f"This report has no seed {seed!r}. Choose from: {', '.join(map(str, seeds))}.")
        return 0 if seed is None else seeds.index(seed)

    def __getstate__(self) -> dict[str, Any]:
        """Pickles the report without its code, whose closures a worker process could not send back."""
        return {**vars(self), "_code": {}}

    def __str__(self) -> str:
        return terminal.write(describe(self._record))

    __repr__ = __str__

    def _repr_markdown_(self) -> str:
        return markdown.write(describe(self._record))

    def _repr_html_(self) -> str:
        return html.fragment(document_of(self))


def record_of(report: Report) -> RunRecord:
    """A report's typed record. Its classes are not public, and may change."""
    return report._record


def archive_of(report: Report) -> Archive:
    return report._archive


def document_of(report: Report) -> Document:
    return describe(report._record, report._archive)


def save_alone(report: Report, folder: Path) -> Path:
    """Saves a report, but only into an empty folder."""
    return report._save(folder, files.require_empty)


def load(path: str | os.PathLike[str]) -> Report:
    """Opens a saved report of any version, without running any code in it.

    Args:
        path: An experiment's folder, or a file that holds its report.
    """
    path = user_path(path)
    saved, folder, log = read_saved(path), path if path.is_dir() else path.parent, ""
    with contextlib.suppress(OSError):
        log = (folder / files.LOG).read_text(encoding="utf-8", errors="replace")
    if saved.record.is_version_1:
        return Report(
            saved.content, log, saved.envelope_content, Archive(absence="a version 1 report keeps none")
        )
    return Report(saved.content, log, None, read_archive(folder / files.ARRAYS, saved.record))
