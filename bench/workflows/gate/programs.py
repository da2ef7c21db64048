"""A search over the edits to a program, which runs as it would under `script`."""

import contextlib
import os
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path

from bench.core.errors import require_arguments
from bench.core.record import Json
from bench.experiment.backends.programs.backend import ProgramPlan
from bench.experiment.backends.programs.preparation import frozen_tree, inputs_of
from bench.experiment.backends.programs.request import make_plan
from bench.experiment.backends.programs.session import Ran
from bench.stats.betting import Bet, Screen
from bench.training.external.runner import Launch
from bench.training.external.snapshot import Snapshot, Trees
from bench.workflows.gate.ledger import Version
from bench.workflows.gate.shared import SHARED, Stamps, fingerprint_of, stamps_under
from bench.workflows.gate.subject import Observed, Subject
from bench.workflows.gate.versions import fingerprints_of

RATE_SPAN = 10  # `close` searches this far to either side of a single rate
_WATCHED = "what --watch names"
_ON_A_CLUSTER = 8  # runs at a time


class ProgramSubject(Subject):
    def __init__(self, options: Json, launch: Launch | None = None):
        """`options` are those of `bench.run_external`, with one `command` for both arms."""
        others = {key: value for key, value in options.items() if key != "command"}
        require_arguments(others, make_plan, apart=("idea", "baseline", "preview"))
        plan = make_plan(options["command"], options["command"], **others)
        self._plan = replace(plan, backend=replace(plan.backend, launch=launch))
        jobs = _ON_A_CLUSTER if launch else plan.backend.jobs
        self.screen, self.bet = Screen(jobs), Bet(max(jobs // 2, 1))

    def stored(self, options: Json) -> Json:
        """The options without secrets, and with a range around a single learning rate."""
        backend = self._plan.backend
        stored = options | {"command": self._plan.idea.program, "replace": list(backend.replace)}
        if len(rates := backend.rates) == 1:
            stored["lr"] = [rates[0] / RATE_SPAN, rates[0] * RATE_SPAN]
        return stored

    def freeze(self, scratch: Path, repo: Path | None, apart: Path) -> Snapshot:
        return frozen_tree(self._plan.backend, scratch, repo, apart=[apart])

    @contextlib.contextmanager
    def planned(self, trees: Trees, timeout: float | None, is_ordinary: bool) -> Iterator[ProgramPlan]:
        plan, patch = self._plan, self._plan.backend.secrets.scrubbed(trees.patch)
        backend = replace(
            plan.backend, trees=replace(trees, patch=patch), timeout=timeout, must_start=is_ordinary
        )
        # The ledger holds a try's runs. In the store they would only push others out.
        yield replace(plan, backend=backend, cache=plan.cache and is_ordinary)

    def metric(self, plan: ProgramPlan) -> tuple[str, bool]:
        return plan.backend.select, plan.backend.selects_higher

    def fingerprints(self, tree: Snapshot, version: Version, names: Collection[str]) -> dict[str, str]:
        inputs = inputs_of(self._plan.backend, tree)
        watched = {_WATCHED: inputs.watched} if self._plan.backend.watch else {}
        shared = {SHARED: fingerprint_of(self.shared_files())} if self._plan.backend.share else {}
        return fingerprints_of({*names} - {_WATCHED, SHARED}, inputs, tree, version) | watched | shared

    def shared_files(self) -> Stamps:
        return stamps_under(self._plan.backend.share, self._plan.backend.ignore)

    def is_data(self, name: str, tree: Snapshot, version: Version) -> bool:
        is_outside = os.path.isabs(name)  # noqa: PTH117
        return inputs_of(self._plan.backend, tree).is_private(name) if is_outside else name not in version

    def observed(self, lane: Ran) -> Observed:
        return Observed(
            lane.outcome.seconds, lane.outcome.failure, lane.outcome.log, lane.outcome.read.keys()
        )
