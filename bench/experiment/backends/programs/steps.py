"""The `fast` protocol on two external arms: tune each seed, check that the seed matters, and score."""

import itertools
import math
import statistics
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from bench.core.text import counted, number
from bench.core.types import Setting, Split
from bench.experiment.backends.programs.preparation import Prepared
from bench.experiment.backends.programs.request import ExternalPlan, ExternalSpec
from bench.experiment.progress import ProgressLog
from bench.experiment.tuning.per_seed import first_round, search_each_seed
from bench.experiment.tuning.search import Trial, ranked
from bench.training.external.arms import ExternalArm
from bench.training.external.processes import Outcome
from bench.training.external.runner import Run, Runner

Result = TypeVar("Result")
Lane = tuple[Setting, int]

STAGE_SECONDS = 2.0  # between lines of progress


@dataclass(frozen=True)
class ArmFindings:
    arm: ExternalArm
    spec: ExternalSpec
    trials: Sequence[Trial]
    settings: Sequence[Setting]  # each seed's choice
    chosen: Sequence[Outcome]  # each seed's run at its choice
    ignores_seed: bool | None  # None where that could not be tried
    outcomes: Sequence[Outcome]  # of all its runs


class _NotYetRun(Exception):
    def __init__(self, runs: list[Run]):
        self.runs = runs


class Steps:
    """Each arm's search is a function of the runs so far, which stops at the first round that it lacks.

    So the two arms' rounds can be dealt out in turns, and a search never knows what the store had.
    """

    def __init__(self, plan: ExternalPlan, arms: Prepared, runner: Runner, log: ProgressLog):
        self._plan, self._runner, self._log = plan, runner, log
        self._arms = [(arms.baseline, plan.baseline), (arms.idea, plan.idea)]
        self._known: dict[str, Outcome] = {}
        self.fresh: list[Outcome] = []
        self.reused = 0
        self.planned = sum(self._planned(spec) for _, spec in self._arms)
        self._began, self._last_stage = log.elapsed, -math.inf

    def announce(self) -> None:
        moves = " A best rate outside the range takes more." * (len(self._plan.rates) > 1)
        self._log.stage(f"{counted(self.planned, 'run')} are needed, less those that are stored.{moves}")

    def findings(self) -> list[ArmFindings]:
        seed = self._plan.seeds[0]
        with self._runner.started() as start:
            firsts = [
                Run(
                    arm,
                    _values(spec, first_round(spec.space, seed, self._plan.protocol.trials)[0], seed),
                    True,
                )
                for arm, spec in self._arms
            ]
            self._do(firsts, start)
            self._log.phase("tune")
            while True:
                found, wanted = [], []
                for arm, spec in self._arms:
                    try:
                        found.append(self._arm_findings(arm, spec))
                    except _NotYetRun as missing:
                        wanted.append(missing.runs)
                if not wanted:
                    return found
                self._do(in_turns(wanted), start)

    def _arm_findings(self, arm: ExternalArm, spec: ExternalSpec) -> ArmFindings:
        plan, met = self._plan, dict[str, Outcome]()
        picks_on_score = plan.select == plan.score and self._planned(spec) > len(plan.seeds)
        split: Split = "test" if picks_on_score else "validation"

        def outcomes(lanes: Sequence[Lane]) -> list[Outcome]:
            runs = [Run(arm, _values(spec, setting, seed)) for setting, seed in lanes]
            if missing := [run for run in runs if run.key not in self._known]:
                raise _NotYetRun(missing)
            met.update((run.key, self._known[run.key]) for run in runs)
            return [self._known[run.key] for run in runs]

        def trials_of(lanes: Sequence[Lane], stage: str) -> list[Trial]:
            trials = []
            for (setting, seed), outcome in zip(lanes, outcomes(lanes), strict=True):
                trial = Trial(setting, stage, split, (seed,), (outcome.figures.get(plan.select, math.nan),))
                told = self._tell(Run(arm, _values(spec, setting, seed)), outcome)
                self._log.trial(self._role(arm), replace(trial, setting=told))
                trials.append(trial)
            return trials

        trials = search_each_seed(
            spec.space, plan.seeds, plan.protocol.trials, trials_of, plan.higher_is_better
        )
        lanes = [(ranked(trials[seed], plan.higher_is_better)[0].setting, seed) for seed in plan.seeds]
        chosen, ignores_seed = outcomes(lanes), self._ignores_seed(lanes, outcomes)
        every, settings = list(itertools.chain(*trials.values())), [setting for setting, _ in lanes]
        return ArmFindings(arm, spec, every, settings, chosen, ignores_seed, list(met.values()))

    def _ignores_seed(
        self, lanes: list[Lane], outcomes: Callable[[Sequence[Lane]], list[Outcome]]
    ) -> bool | None:
        """Each seed has rates of its own, so scores differ even where the seed does nothing.

        One setting is therefore tried on a second seed. Accuracies can tie by chance, so then on all.
        """
        sound = [
            lane
            for lane, own in zip(lanes, outcomes(lanes), strict=True)
            if not self._runner.has_diverged(own)
        ]
        if not sound or len(lanes) < 2:
            return None
        setting, own = sound[0]
        seeds = [own, *(seed for _, seed in lanes if seed != own)]
        for some in (seeds[:2], seeds):
            results = outcomes([(setting, seed) for seed in some])
            if len({tuple(map(each.figures.get, self._runner.figures)) for each in results}) > 1:
                return False
        return True

    def _planned(self, spec: ExternalSpec) -> int:
        seeds, trials = self._plan.seeds, self._plan.protocol.trials
        if spec.space.rate_is_fixed:
            return len(seeds) * len(first_round(spec.space, seeds[0], trials))
        return len(seeds) * trials + (len(seeds) > 1)

    def _do(
        self, runs: Sequence[Run], start: Callable[[Sequence[Run]], Iterator[tuple[Run, Outcome]]]
    ) -> None:
        waiting = []
        for run in {run.key: run for run in runs}.values():
            if outcome := self._runner.stored(run):
                self.reused += 1
                self._record(run, outcome, "stored")
            else:
                waiting.append(run)
        self.planned = max(self.planned, len(self._known) + len(waiting))
        for run, outcome in start(waiting):
            self.fresh.append(outcome)
            self._record(run, outcome, f"{outcome.seconds:.3g} s")
            self._show_progress()

    def _record(self, run: Run, outcome: Outcome, origin: str) -> None:
        self._known[run.key] = outcome
        figures = ", ".join(f"{name} {number(outcome.figures.get(name), 6)}" for name in self._runner.figures)
        self._log.note(
            f"{run.arm.name}: {run.arm.shown(run.values)}: {outcome.failure or figures} ({origin})"
        )
        if self._runner.has_diverged(outcome):
            for line in outcome.log.splitlines():
                self._log.note(f"  | {line}")
        self._tell(run, outcome)

    def _tell(self, run: Run, outcome: Outcome) -> Setting:
        """Gives the log a run's validation score, and returns the setting as the program had it."""
        setting = {key: value for key, value in run.values.items() if key != "seed"}
        score = outcome.figures.get(self._plan.select, math.nan)
        self._log.validation(self._role(run.arm), setting, run.values["seed"], {0: score})
        return setting

    def _role(self, arm: ExternalArm) -> str:
        return "baseline" if arm is self._arms[0][0] else "idea"

    def _show_progress(self) -> None:
        log, done = self._log, len(self._known)
        log.expect(self.planned)
        log.advance(done)
        if log.elapsed - self._last_stage >= STAGE_SECONDS:
            each = statistics.fmean(outcome.seconds for outcome in self.fresh) / self._runner.jobs
            if self._runner.launch:  # which runs an unknown number at a time
                each = (log.elapsed - self._began) / len(self.fresh)
            self._last_stage = log.elapsed
            log.stage(f"{done} of {self.planned} runs, about {_duration((self.planned - done) * each)} left")


def in_turns(queues: Sequence[Sequence[Result]]) -> list[Result]:
    """Each goes first as often as the other, so that a steady drift favours neither.

    >>> "".join(in_turns(["aaaaa", "bbb"]))
    'baabbaaa'
    """
    rows = enumerate(itertools.zip_longest(*queues))
    return [each for at, row in rows for each in (row if at % 2 else row[::-1]) if each is not None]


def _values(spec: ExternalSpec, setting: Setting, seed: int) -> Setting:
    return {key: value for key, value in {"seed": seed, **setting}.items() if key in spec.keys}


def _duration(seconds: float) -> str:
    if seconds < 100:
        return f"{math.ceil(seconds)} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"
