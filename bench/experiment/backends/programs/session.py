"""Runs the user's commands or functions for the loop, with the two arms taking turns."""

import contextlib
import itertools
import math
import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeAlias, TypeVar

from bench.core.errors import InputError
from bench.core.text import counted, number
from bench.core.types import Setting, Split
from bench.experiment.arm import Arm, ArmSpec, Findings, Run
from bench.experiment.backends.interface import Session
from bench.experiment.backends.programs import records
from bench.experiment.backends.programs.backend import ProgramPlan
from bench.experiment.backends.programs.preparation import Prepared, prepared
from bench.experiment.progress import ProgressLog
from bench.experiment.tuning.space import Space
from bench.experiment.tuning.tuner import Trial
from bench.experiment.turns import Asking, answered, side_by_side
from bench.report.arms import ArmRecord
from bench.report.record import RunRecord, Timing
from bench.stats.paired import withheld
from bench.stats.pairing import Pairing, pair_scores
from bench.training.external import runner
from bench.training.external.arms import CommandArm, ExternalArm
from bench.training.external.inputs import digest
from bench.training.external.metrics import Metric
from bench.training.external.processes import Outcome
from bench.training.external.reading import Sought
from bench.training.external.reuse import Reuse
from bench.training.external.stored import StoredRuns

Result = TypeVar("Result")

STAGE_SECONDS = 2.0  # between lines of progress


@dataclass(frozen=True, eq=False, kw_only=True)
class ProgramSpec(ArmSpec):
    program: ExternalArm
    outcomes: dict[str, Outcome] = field(default_factory=dict)  # of all its runs so far, by their keys


@dataclass(frozen=True)
class Ran:
    setting: Setting
    seed: int
    outcome: Outcome


ProgramArm: TypeAlias = Arm[ProgramSpec, Ran]


@contextlib.contextmanager
def opened(plan: ProgramPlan, log: ProgressLog) -> Iterator["ProgramSession"]:
    runs = runner_for(plan)
    with prepared(plan) as arms, runs.started() as start:
        yield ProgramSession(plan, arms, runs, start, log)


def runner_for(plan: ProgramPlan) -> runner.Runner:
    backend, store = plan.backend, StoredRuns.open(plan.cache and isinstance(plan.idea.program, str))
    metrics = [Metric.parse(text) for text in dict.fromkeys((backend.select, backend.score)) if text]
    sought = Sought(metrics, backend.figure)
    return runner.Runner(sought, store, backend.jobs, backend.timeout, backend.retry, backend.launch)


def runs_needed(plan: ProgramPlan, space: Space, trials: int) -> int:
    """The trials of an arm, plus one run to check that the seed matters if seeds have different rates."""
    return trials + (len(plan.seeds) > 1 and not space.rate_is_fixed)


class ProgramSession(Session[ProgramSpec, Ran]):
    plan: ProgramPlan
    takes_turns = True

    def __init__(
        self, plan: ProgramPlan, arms: Prepared, runs: runner.Runner, start: runner.Start, log: ProgressLog
    ):
        self.plan, self.log, self._arms, self._runner = plan, log, arms, runs
        self.provenance = records.provenance_of(plan, arms, plan.backend.inputs)
        request = [str(Path.cwd()), records.provenance_of(plan, arms, {}).experiment, arms.source]
        self._reuse = Reuse(runs, start, digest(request), log.stage)
        self._whole_names: dict[Metric, str] = {}
        self._known: dict[tuple[ExternalArm, str], Outcome] = {}
        self._fresh: list[Outcome] = []
        self._ignores_seed: dict[ProgramSpec, bool | None] = {}
        self._planned, self._began, self._last_stage = 0, log.elapsed, -math.inf

    def check(self) -> tuple[ProgramSpec, ProgramSpec]:
        baseline, idea = (
            ProgramSpec(
                role=role,
                name=program.name,
                space=asked.space,
                tuner=self.plan.tuner_for(role, program.name),
                higher_is_better=self.plan.backend.selects_higher,
                program=program,
            )
            for role, asked, program in (
                ("baseline", self.plan.baseline, self._arms.baseline),
                ("idea", self.plan.idea, self._arms.idea),
            )
        )
        return baseline, idea

    def expect(self, runs: Mapping[ProgramSpec, int]) -> None:
        needed = (runs_needed(self.plan, spec.space, own) for spec, own in runs.items())
        count = sum(runs.values() if self._ignores_seed else needed)
        self._planned = len(self._known) + count
        moves = " A best rate outside the range takes more." * (len(self.plan.backend.rates) > 1)
        self.log.stage(f"{counted(count, 'run')} are needed, less those that are stored.{moves}")

    def train(self, runs: Sequence[Run[ProgramSpec]]) -> list[Ran]:
        by_arm = [list(own) for _, own in itertools.groupby(runs, lambda run: run.spec)]
        turn = len(runs[0].spec.outcomes)
        # An arm's first run goes alone, since a failure is then the program's, and not the setting's.
        self._do([own[0] for own in by_arm if not own[0].spec.outcomes], self.plan.backend.must_start)
        self._do(in_turns(by_arm, turn))
        return [Ran(run.setting, run.seed, run.spec.outcomes[_call(run).key]) for run in runs]

    def score(self, spec: ProgramSpec, lanes: Sequence[Ran], split: Split) -> list[float]:
        metric = self.plan.backend.score if split == "test" else self.plan.backend.select
        return [lane.outcome.figures.get(metric, math.nan) for lane in lanes]

    def as_ranked(self, spec: ProgramSpec, trial: Trial, lanes: Sequence[Ran]) -> Trial:
        is_one_metric = len({metric.name for metric in self._runner.sought.metrics}) == 1
        picks_on_score = is_one_metric and spec.tuner.runs(spec.space, 1) > 1
        return replace(trial, split="test") if picks_on_score else trial

    def inspect(self, baseline: ProgramArm, idea: ProgramArm) -> None:
        arms = [arm for arm in (baseline, idea) if self._ignores_seed.get(arm.spec) is None]
        found = answered(side_by_side(list(map(self._seed_is_ignored, arms))), self.train)
        self._ignores_seed.update(zip((arm.spec for arm in arms), found, strict=True))
        for program in (self._arms.baseline, self._arms.idea):
            if isinstance(program, CommandArm):
                program.inputs.require_unchanged()
        inputs = {arm.spec.role: _inputs(arm.spec) for arm in (baseline, idea)}
        self.provenance = records.provenance_of(self.plan, self._arms, inputs)

    def pair(self, control: ProgramArm, idea: ProgramArm, alpha: float, main: Pairing | None) -> Pairing:
        plan = self.plan
        if not any(map(math.isfinite, [*control.scores, *idea.scores])):
            failure = next((each.failure for each in idea.spec.outcomes.values() if each.failure), "")
            raise InputError(
                f"No chosen run of either arm gave a finite {plan.backend.score}, so there is nothing to "
                f"compare. {f'One {failure}.' if failure else 'Try lower rates.'}"
            )
        return pair_scores(
            control.scores, idea.scores, plan.backend.higher_is_better, margin=plan.margin, alpha=alpha
        )

    def unscored(self) -> RunRecord:
        return records.unscored(self.plan, self._arms, self.provenance)

    def with_costs(self, record: ArmRecord, arm: ProgramArm) -> ArmRecord:
        chosen, every = [lane.outcome for lane in arm.lanes], list(arm.spec.outcomes.values())
        record = records.with_runs(self.plan, record, chosen, every, self._ignores_seed[arm.spec])
        return record.replace(program_hash=arm.spec.program.identity(_inputs(arm.spec)))

    def with_measurements(self, record: RunRecord, findings: Findings[ProgramSpec, Ran]) -> RunRecord:
        self._reuse.finish()
        # Where the rate is fixed, there may be fewer settings than trials.
        most = max(len(arm.sweep) for arm in record.arms.values()) // record.n_seeds
        record = record.replace(protocol=record.protocol.replace(trials=min(record.protocol.trials, most)))
        return record.replace(comparison=withheld(record.comparison)) if record.repeats_one_pair else record

    def timing(self) -> Timing:
        return Timing(
            compile_s=0.0,
            train_s=float(sum(outcome.seconds for outcome in self._fresh)),
            total_s=self.log.elapsed,
            steps=len(self._fresh),
            reused_steps=len(self._known) - len(self._fresh),
        )

    def _seed_is_ignored(self, arm: ProgramArm) -> Asking[Run[ProgramSpec], Ran, bool | None]:
        """Whether one setting gives equal metrics on all seeds; None where that cannot be tried.

        Each seed has rates of its own, so scores differ even where the seed does nothing. One setting is
        therefore tried on a second seed. Accuracies can tie by chance, so after a tie it is tried on all.
        """
        sound = [lane for lane in arm.lanes if not self._runner.has_diverged(lane.outcome)]
        if not sound or len(arm.lanes) < 2:
            return None
        seeds = [sound[0].seed, *(seed for seed in arm.seeds if seed != sound[0].seed)]
        for some in (seeds[:2], seeds):
            lanes = yield [Run(arm.spec, sound[0].setting, seed, "seed check") for seed in some]
            if len({tuple(lane.outcome.figures.values()) for lane in lanes}) > 1:
                return False
        return True

    def _do(self, runs: Sequence[Run[ProgramSpec]], is_first: bool = False) -> None:
        calls = [_call(run, is_first) for run in runs]
        asked = {(call.arm, call.key): (call, run) for call, run in zip(calls, runs, strict=True)}
        waiting = [call for key, (call, _) in asked.items() if key not in self._known]
        self._planned = max(self._planned, len(self._known) + len(waiting))
        for call, outcome, is_stored in self._reuse.outcomes(waiting):
            self._record(
                *asked[call.arm, call.key], outcome, "stored" if is_stored else f"{outcome.seconds:.3g} s"
            )
            if not is_stored:
                self._fresh.append(outcome)
                self._show_progress()
        for call, run in zip(calls, runs, strict=True):
            run.spec.outcomes[call.key] = self._known[call.arm, call.key]
            self._tell(run, run.spec.outcomes[call.key])

    def _record(self, call: runner.Run, run: Run[ProgramSpec], outcome: Outcome, origin: str) -> None:
        self._known[call.arm, call.key] = outcome
        self._require_same_metrics(outcome)
        figures = ", ".join(f"{name} {number(value, 6)}" for name, value in outcome.figures.items())
        self.log.note(
            f"{run.spec.name}: {call.arm.shown(call.values)}: {outcome.failure or figures} ({origin})"
        )
        if self._runner.has_diverged(outcome):
            for line in outcome.log.splitlines():
                self.log.note(f"  | {line}")
        self._tell(run, outcome)

    def _require_same_metrics(self, outcome: Outcome) -> None:
        """Checks that a short name, such as `loss`, matches the same full name in every run."""
        for metric in self._runner.sought.metrics:
            name = metric.name.isalpha() and metric.whole_name(outcome.series)
            if name and (first := self._whole_names.setdefault(metric, name)) != name:
                raise InputError(
                    f"{metric.name!r} is {first!r} in one run and {name!r} in another. Give a whole name "
                    "that both arms print, or a pattern with --figure."
                )

    def _tell(self, run: Run[ProgramSpec], outcome: Outcome) -> None:
        score = outcome.figures.get(self.plan.backend.select, math.nan)
        self.log.validation(run.spec.role, run.setting, run.seed, {0: score})

    def _show_progress(self) -> None:
        log, done = self.log, len(self._known)
        log.expect(self._planned)
        log.advance(done)
        if log.elapsed - self._last_stage >= STAGE_SECONDS:
            each = statistics.fmean(outcome.seconds for outcome in self._fresh) / self._runner.jobs
            if self._runner.launch:  # which runs an unknown number at a time
                each = (log.elapsed - self._began) / len(self._fresh)
            self._last_stage = log.elapsed
            log.stage(f"{done} of {self._planned} runs, about {duration((self._planned - done) * each)} left")


def in_turns(queues: Sequence[Sequence[Result]], turn: int = 0) -> list[Result]:
    """Merges queues so that each goes first as often as the other, and a steady drift favours neither.

    >>> "".join(in_turns(["aaaaa", "bbb"]))
    'abbaabaa'
    """
    rows = enumerate(itertools.zip_longest(*queues), turn)
    return [each for at, row in rows for each in (row[::-1] if at % 2 else row) if each is not None]


def _call(run: Run[ProgramSpec], is_first: bool = False) -> runner.Run:
    return runner.Run(run.spec.program, {"seed": run.seed, **run.setting}, is_first)


def _inputs(spec: ProgramSpec) -> set[str]:
    """The files of the tree that an arm's runs have read."""
    return {name for each in spec.outcomes.values() for name in each.read if not Path(name).is_absolute()}


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{math.ceil(seconds)} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"
