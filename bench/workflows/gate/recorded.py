"""A session as the gate's stopping rules see it: each run is done once, and is saved before it counts."""

import itertools
import math
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

from bench.core.types import Setting, Split
from bench.experiment.arm import Arm, ArmSpec, Run
from bench.experiment.backends.interface import Session, Training
from bench.experiment.plan import Plan
from bench.experiment.tuning.tuner import Trial
from bench.stats.comparison import Comparison
from bench.stats.pairing import Pairing
from bench.training.external.runner import SHOWN_LINES
from bench.workflows.gate.ledger import Scored, Stage
from bench.workflows.gate.subject import Subject

_SIDES = {"baseline": "incumbent", "idea": "candidate"}
_WIDEST_LINE = 200

# Called after each round with the stage, the count of new runs, and what each side's sound runs read.
Save = Callable[[Stage, int, Mapping[str, Collection[str]]], None]


@dataclass(frozen=True)
class _Lane:
    setting: Setting
    seed: int


@dataclass
class Recorded(Training[ArmSpec, _Lane]):
    """Serves the runs that `stage` has, and scores all on validation data, so the test data stays unused."""

    plan: Plan
    session: Session
    subject: Subject
    stage: Stage
    save: Save
    timeout: float | None = None
    margin: float = 0.0

    def __post_init__(self) -> None:
        self.log, self.takes_turns = self.session.log, self.session.takes_turns

    def expect(self, runs: Mapping[ArmSpec, int]) -> None:
        self.session.expect(runs)

    def train(self, runs: Sequence[Run[ArmSpec]]) -> list[_Lane]:
        if new := [run for run in runs if run.seed not in self._scores(run.spec)]:
            self._run(new)
        return [_Lane(run.setting, run.seed) for run in runs]

    def score(self, spec: ArmSpec, lanes: Sequence[_Lane], split: Split) -> list[float]:
        return [self._scores(spec)[lane.seed] for lane in lanes]

    def as_ranked(self, spec: ArmSpec, trial: Trial, lanes: Sequence[_Lane]) -> Trial:
        return trial

    def inspect(self, baseline: Arm, idea: Arm) -> None:
        """Does nothing: only a candidate that has won is inspected, by `Subject.objection`."""

    def pair(self, control: Arm, idea: Arm, alpha: float, main: Pairing | None) -> Pairing:
        sign = 1 if idea.spec.higher_is_better else -1
        theirs, ours = (
            [sign * score if math.isfinite(score) else -math.inf for score in arm.scores]
            for arm in (control, idea)
        )
        gains = tuple(own - other + self.margin for other, own in zip(theirs, ours, strict=True))
        return Pairing(theirs, ours, Comparison(per_seed_diffs=gains))

    def _scores(self, spec: ArmSpec) -> dict[int, float]:
        return {run.seed: run.score for run in getattr(self.stage, _SIDES[spec.role])}

    def _run(self, runs: Sequence[Run[ArmSpec]]) -> None:
        began, read = time.perf_counter(), dict[str, set[str]]()
        with self.subject.guarded(self.timeout):
            lanes = iter(self.session.train(runs))
            by_arm = [
                (spec, [next(lanes) for _ in own])
                for spec, own in itertools.groupby(runs, lambda run: run.spec)
            ]
            scores = [self.session.score(spec, own, "validation") for spec, own in by_arm]
        seconds = time.perf_counter() - began
        for (spec, own), values in zip(by_arm, scores, strict=True):
            done = list(getattr(self.stage, side := _SIDES[spec.role]))
            for lane, score in zip(own, map(float, values), strict=True):
                seen, is_sound = self.subject.observed(lane), math.isfinite(score)
                done.append(
                    Scored(
                        seed=lane.seed,
                        score=score if is_sound else math.nan,
                        seconds=round(seconds if seen.seconds is None else seen.seconds, 3),
                        failure=seen.failure,
                        output="" if is_sound else end_of(seen.output),
                    )
                )
                read.setdefault(side, set()).update(seen.read if is_sound else ())
            self.stage = self.stage.replace(**{side: done})
        self.save(self.stage, len(runs), read)


def end_of(output: str) -> str:
    return "\n".join(line[:_WIDEST_LINE] for line in output.splitlines()[-SHOWN_LINES:])
