"""Decides which stored runs an experiment may use.

The kit cannot see everything that a program reads: C libraries, shell scripts and the network pass it by. So
before it uses a batch of stored runs, it repeats one of them, and requires the same metrics.
"""

import math
import secrets
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from bench.training.external.arms import CommandArm, ExternalArm
from bench.training.external.inputs import digest
from bench.training.external.processes import Outcome
from bench.training.external.runner import Run, Runner, Start
from bench.training.external.stored import Origin, StoredRun

ROUNDING = 1e-9


@dataclass
class _Trust:
    """What is known of one arm's stored runs."""

    batch: str = field(default_factory=lambda: secrets.token_hex(8))  # which its new runs join
    repeats: dict[str, bool] = field(default_factory=dict)  # by batch, whether a run gave its metrics again
    varies: bool = False  # whether the program's results differ from run to run by themselves


class Reuse:
    """Gives the outcomes of runs, from the store where that is safe."""

    def __init__(self, runner: Runner, start: Start, experiment: str, say: Callable[[str], None]):
        """Starts or resumes an attempt. `experiment` is the hash that identifies an interrupted one."""
        self._runner, self._start, self._say = runner, start, say
        self._key = digest(["unfinished", experiment])
        self._attempt = (runner.runs.note(self._key) or [secrets.token_hex(8)])[0]
        runner.runs.write_note(self._key, [self._attempt])
        self._trust: dict[ExternalArm, _Trust] = {}

    def outcomes(self, runs: Sequence[Run]) -> Iterator[tuple[Run, Outcome, bool]]:
        """Yields each run with its outcome, and whether that is from the store."""
        waiting, fresh = list(runs), []
        while waiting:
            checks, later = dict[tuple[ExternalArm, str], tuple[Run, StoredRun]](), []
            for run in waiting:
                stored = self._candidate(run)
                if stored and self._is_trusted(run.arm, stored):
                    assert isinstance(run.arm, CommandArm)
                    run.arm.inputs.admit(stored.outcome.read)
                    yield run, stored.outcome, True
                elif not stored:
                    fresh.append(run)
                elif checks.setdefault((run.arm, stored.origin.batch), (run, stored))[0] is not run:
                    later.append(run)
            asked = {id(run): stored for run, stored in checks.values()}
            for run, outcome in list(self._start([run for run, _ in checks.values()])):
                self._compare(run, asked[id(run)], outcome)
                yield run, outcome, False
            waiting = later
        for run, outcome in self._start(list(map(self._to_keep, fresh))):
            yield run, outcome, False

    def finish(self) -> None:
        self._runner.runs.write_note(self._key, [])

    def _of(self, arm: ExternalArm) -> _Trust:
        return self._trust.setdefault(arm, _Trust())

    def _candidate(self, run: Run) -> StoredRun | None:
        """A stored run that is trusted, or that a repeat could still confirm."""
        trust = self._of(run.arm)
        for stored in self._runner.stored(run):
            is_open = not trust.varies and stored.origin.batch not in trust.repeats
            if is_open or self._is_trusted(run.arm, stored):
                return stored
        return None

    def _is_trusted(self, arm: ExternalArm, stored: StoredRun) -> bool:
        """Whether a stored run may be used.

        A repeat says nothing where results vary by themselves. Such runs serve only to go on after an
        interruption, since the arms then took turns, and whatever has changed since hits both alike.
        """
        trust = self._of(arm)
        if trust.varies:
            return stored.origin.attempt == self._attempt
        return stored.origin.batch == trust.batch or trust.repeats.get(stored.origin.batch, False)

    def _compare(self, run: Run, stored: StoredRun, outcome: Outcome) -> None:
        trust, batch = self._of(run.arm), stored.origin.batch
        if self._runner.has_diverged(stored.outcome) and self._runner.has_diverged(outcome):
            return  # it would fail on any data, so it confirms no other run
        if _agree(stored.outcome, outcome):
            trust.batch = trust.batch if any(trust.repeats.values()) else batch
            trust.repeats[batch] = True
            return
        trust.repeats[batch] = False
        if stored.origin.attempt == self._attempt:
            ((_, again),) = self._start([run])
            trust.varies = trust.varies or not _agree(outcome, again)
        self._runner.keep(self._to_keep(run), outcome)
        if not trust.varies:
            self._say(
                f"A stored run of {run.arm.name} gave other results when it was repeated, so it is run anew. "
                "Its data or environment has changed, or its results vary by themselves."
            )

    def _to_keep(self, run: Run) -> Run:
        return replace(run, origin=Origin(self._of(run.arm).batch, self._attempt))


def _agree(one: Outcome, other: Outcome) -> bool:
    return one.figures.keys() == other.figures.keys() and all(
        math.isclose(value, other.figures[name], rel_tol=ROUNDING) for name, value in one.figures.items()
    )
