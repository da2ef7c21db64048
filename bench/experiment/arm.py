"""Takes one arm through tuning and the run-off to its test scores. Every arm takes this path."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from bench.core.idea import Idea
from bench.core.sweep import Range
from bench.core.types import Setting, Split
from bench.errors import InputError
from bench.experiment.lab import Lab
from bench.render.text import number, settings
from bench.training.trainer import Trained, Trainer
from bench.tuning.choice import Choice
from bench.tuning.search import Trial, finalists, ranked, search
from bench.tuning.space import Space, space_for

V1_BASELINE_SEEDS = 4


@dataclass(frozen=True)
class Entrant:
    """An arm before any training."""

    role: str  # baseline, idea, matched or ablation
    trainer: Trainer
    space: Space
    frozen: Choice | None = None

    @property
    def name(self) -> str:
        return self.trainer.idea.name


@dataclass(frozen=True)
class Arm:
    entrant: Entrant
    trials: Sequence[Trial]
    run_off: Sequence[Trial]
    setting: Setting  # the chosen one
    lanes: Sequence[Trained]  # that setting, on each paired seed
    scores: Sequence[float]  # on test data; not finite where a seed diverged

    @property
    def seeds(self) -> tuple[int, ...]:
        return tuple(lane.seed for lane in self.lanes)

    @property
    def diverged(self) -> list[int]:
        return [seed for seed, score in zip(self.seeds, self.scores, strict=True) if not math.isfinite(score)]


def enter(lab: Lab, role: str, idea: Idea) -> Entrant:
    """Traces every architecture that tuning can reach, so that one that is faulty or too large fails now."""
    frozen = next((each for each in lab.plan.frozen if (each.role, each.name) == (role, idea.name)), None)
    entrant = Entrant(role, lab.trainer(idea), space_for(idea, lab.plan.sweep), frozen)
    if frozen:
        entrant.trainer.programs(frozen.setting).prepare()
        entrant.trainer.programs(frozen.setting).fit()
        return entrant
    space, protocol = entrant.space, lab.plan.protocol
    entrant.trainer.programs(space.start).prepare()
    entrant.trainer.programs(space.start).fit()
    variations = (
        _v1_grid(space) if protocol.replays_v1 else itertools.islice(space.variations(), protocol.trials)
    )
    for point in variations:
        entrant.trainer.programs({**space.start, **point}).fit()
    return entrant


def planned_steps(lab: Lab, entrant: Entrant) -> int:
    protocol, seeds = lab.plan.protocol, len(lab.plan.seeds)
    if entrant.frozen:
        lanes = seeds
    elif protocol.replays_v1:
        lanes = len(_v1_grid(entrant.space)) * len(_v1_seeds(lab, entrant))
        lanes += seeds - len(_v1_seeds(lab, entrant))
    else:
        lanes = protocol.trials * protocol.tuning_seeds + min(protocol.finalists, protocol.trials) * seeds
    return lanes * lab.plan.budget.steps


def tune_and_test(lab: Lab, entrant: Entrant, seeds: Sequence[int]) -> Arm:
    """Chooses a setting, and only then scores it on the test data of `seeds`."""
    if frozen := entrant.frozen:
        lab.journal.note(f"{entrant.name}: keeps {settings(frozen.setting)}")
        return extend(lab, Arm(entrant, frozen.trials, frozen.run_off, frozen.setting, (), ()), seeds)
    choose = _choose_as_v1 if lab.plan.protocol.replays_v1 else _choose_on_validation
    trials, run_off, lanes = choose(lab, entrant)
    lab.journal.note(f"{entrant.name}: chose {settings(lanes[0].setting)}")
    return extend(lab, Arm(entrant, trials, run_off, lanes[0].setting, lanes, ()), seeds)


def extend(lab: Lab, arm: Arm, seeds: Sequence[int]) -> Arm:
    """The arm on a longer list of seeds, with its setting frozen."""
    trainer, lanes = arm.entrant.trainer, list(arm.lanes)
    if new_seeds := seeds[len(lanes) :]:
        lab.journal.stage(f"{arm.entrant.name}: {len(new_seeds)} more seeds")
        lanes += trainer.train([arm.setting], new_seeds, curve=True)[0]
    scores = [*arm.scores, *trainer.score(lanes[len(arm.scores) :], "test")]
    lab.journal.note(f"{arm.entrant.name}: test scores {', '.join(map(number, scores))}")
    return replace(arm, lanes=lanes, scores=scores)


def _choose_on_validation(lab: Lab, entrant: Entrant) -> tuple[list[Trial], list[Trial], list[Trained]]:
    protocol = lab.plan.protocol

    def run(proposed: Sequence[Setting], stage: str) -> list[Trial]:
        return _try(lab, entrant, proposed, stage, protocol.seeds_for_tuning, "validation")[0]

    trials = search(entrant.space, protocol.trials, run, lab.higher_is_better)
    best = finalists(trials, protocol.finalists, lab.higher_is_better)
    run_off, lanes = _try(lab, entrant, best, "run-off", lab.plan.seeds, "validation")
    return trials, run_off, lanes[run_off.index(ranked(run_off, lab.higher_is_better)[0])]


def _choose_as_v1(lab: Lab, entrant: Entrant) -> tuple[list[Trial], list[Trial], list[Trained]]:
    trials, lanes = _try(lab, entrant, _v1_grid(entrant.space), "grid", _v1_seeds(lab, entrant), "test")
    return trials, [], lanes[trials.index(ranked(trials, lab.higher_is_better)[0])]


def _v1_seeds(lab: Lab, entrant: Entrant) -> tuple[int, ...]:
    is_baseline = entrant.role in ("baseline", "matched")
    return lab.plan.seeds[:V1_BASELINE_SEEDS] if is_baseline else lab.plan.seeds


def _v1_grid(space: Space) -> list[Setting]:
    axes = {name: axis for name, axis in space.axes.items() if not isinstance(axis, Range)}
    if len(axes) < len(space.axes):
        raise InputError(
            "The v1 protocol tries every point of a grid, so it takes lists of values, not ranges."
        )
    return [
        {"lr": rate, **space.first, **dict(zip(axes, values, strict=True))}
        for rate, *values in itertools.product(space.rates, *axes.values())
    ]


def _try(
    lab: Lab, entrant: Entrant, proposed: Sequence[Setting], stage: str, seeds: Sequence[int], split: Split
) -> tuple[list[Trial], list[list[Trained]]]:
    lab.journal.stage(f"{entrant.name}: {stage}, {len(proposed)} × {len(seeds)} seeds")
    lanes = entrant.trainer.train(proposed, seeds, curve=seeds[0] in lab.plan.seeds)
    scores = iter(entrant.trainer.score(list(itertools.chain(*lanes)), split))
    trials = [
        Trial(setting, stage, split, tuple(seeds), tuple(itertools.islice(scores, len(seeds))))
        for setting in proposed
    ]
    for trial in trials:
        lab.journal.note(f"  {settings(trial.setting)}: {split} {number(trial.mean)}")
    return trials, lanes
