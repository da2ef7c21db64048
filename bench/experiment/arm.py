"""Takes one arm through tuning and the run-off to its test scores. Every arm takes this path."""

import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from bench.core import catalog
from bench.core.errors import Dropped, InputError
from bench.core.idea import Idea
from bench.core.judge import BASELINE
from bench.core.sweep import Range
from bench.core.text import number, settings
from bench.core.types import Setting, Split
from bench.experiment.backends.jax.context import RunContext
from bench.experiment.backends.jax.target import Target
from bench.experiment.tuning.dropping import deficit_of
from bench.experiment.tuning.per_seed import most_typical, search_each_seed
from bench.experiment.tuning.search import Choice, Trial, finalists, ranked, search
from bench.experiment.tuning.space import Space, space_for
from bench.training.trainer import OnScores, Trained, Trainer

V1_BASELINE_SEEDS = 4


@dataclass(frozen=True)
class ArmSpec:
    """An arm before any training."""

    role: str  # baseline, idea, recipe, ablation, or matched_ and a measure of cost
    trainer: Trainer
    space: Space
    frozen: Choice | None = None
    target: Target | None = None  # with one, tuning aims at the cost of reaching it

    @property
    def higher_is_better(self) -> bool:
        """Of its trials."""
        return self.target is None and self.trainer.data.track.metric.higher_is_better

    @property
    def name(self) -> str:
        return self.trainer.idea.name


@dataclass(frozen=True)
class Arm:
    spec: ArmSpec
    trials: Sequence[Trial]
    run_off: Sequence[Trial]
    setting: Setting  # the chosen one, or the most typical where each seed chose its own
    lanes: Sequence[Trained]  # on each paired seed, at its chosen setting
    scores: Sequence[float]  # on test data; not finite where a seed diverged

    @property
    def seeds(self) -> tuple[int, ...]:
        return tuple(lane.seed for lane in self.lanes)

    @property
    def diverged(self) -> list[int]:
        return [seed for seed, score in zip(self.seeds, self.scores, strict=True) if not math.isfinite(score)]

    def steps_to(self, target: Target) -> list[float]:
        """On each seed; infinite where it never arrives, or diverges."""
        return [
            math.inf if lane.seed in self.diverged else target.steps_to_reach(lane) for lane in self.lanes
        ]


def prepare_arm(context: RunContext, role: str, idea: Idea) -> ArmSpec:
    """Traces every architecture that tuning can reach, so that one that is faulty or too large fails now."""
    kind = role.partition("_")[0]
    frozen = next((each for each in context.plan.frozen if (each.role, each.name) == (kind, idea.name)), None)
    spec = ArmSpec(role, context.trainer(idea), space_for(idea, context.plan.sweep), frozen)
    if frozen:
        spec.trainer.programs(frozen.setting).prepare()
        spec.trainer.programs(frozen.setting).fit()
        return spec
    spec.trainer.programs(spec.space.start).prepare()
    for setting in _reachable(context, spec.space):
        spec.trainer.programs(setting).fit()
    return spec


def _reachable(context: RunContext, space: Space) -> list[Setting]:
    """A setting for each architecture that tuning can reach."""
    protocol = context.plan.protocol
    points = _v1_grid(space) if protocol.replays_v1 else itertools.islice(space.variations(), protocol.trials)
    return [space.start, *({**space.start, **point} for point in points)]


def target_for(context: RunContext, baseline: ArmSpec) -> Target:
    plan, judge = context.plan, context.plan.judge
    score = _score_of_baseline(context, baseline) if judge.target == BASELINE else float(judge.target or 0)
    context.log.note(f"The target is a validation {plan.track.metric.name} of {number(score)}")
    return Target(judge.by, score, plan.track.metric.higher_is_better, plan.budget.steps)


def _score_of_baseline(context: RunContext, spec: ArmSpec) -> float:
    """Its worst final score, tuned for that, on seeds that are not paired.

    On a paired seed the baseline would always reach its own score, and its equal only half the time.
    """
    protocol, seeds = context.plan.protocol, context.plan.protocol.seeds_for_target

    def run(proposed: Sequence[Setting], stage: str) -> list[Trial]:
        return _try(context, spec, proposed, f"setting the target, {stage}", seeds, "validation")[0]

    context.log.phase("target", spec.role)
    context.log.expect(protocol.trials * len(seeds) * context.plan.budget.steps)
    best = ranked(search(spec.space, protocol.trials, run, spec.higher_is_better), spec.higher_is_better)[0]
    if not (scores := list(filter(math.isfinite, best.scores))):
        raise InputError(
            f"{spec.name} diverged at every setting, so it sets no target. Give one as a number."
        )
    return min(scores) if spec.higher_is_better else max(scores)


def planned_steps(context: RunContext, spec: ArmSpec) -> int:
    protocol, seeds = context.plan.protocol, len(context.plan.seeds)
    if spec.frozen:
        lanes = seeds
    elif protocol.tunes_each_seed:
        lanes = protocol.trials * seeds
    elif protocol.replays_v1:
        lanes = len(_v1_grid(spec.space)) * len(_v1_seeds(context, spec))
        lanes += seeds - len(_v1_seeds(context, spec))
    else:
        lanes = protocol.trials * protocol.tuning_seeds + min(protocol.finalists, protocol.trials) * seeds
    return (
        lanes
        * spec.trainer.programs(spec.frozen.setting if spec.frozen else spec.space.start).job.budget.steps
    )


def tune_and_test(context: RunContext, spec: ArmSpec, seeds: Sequence[int]) -> Arm:
    """Chooses a setting, and only then scores it on the test data of `seeds`."""
    if frozen := spec.frozen:
        context.log.note(f"{spec.name}: keeps {settings(frozen.setting)}")
        return extend(context, Arm(spec, frozen.trials, frozen.run_off, frozen.setting, (), ()), seeds)
    if context.plan.protocol.tunes_each_seed:
        return extend(context, Arm(spec, (), (), spec.space.start, (), ()), seeds)
    context.log.phase("tune", spec.role)
    choose = _choose_as_v1 if context.plan.protocol.replays_v1 else _choose_on_validation
    trials, run_off, lanes = choose(context, spec)
    context.log.note(f"{spec.name}: chose {settings(lanes[0].setting)}")
    return extend(context, Arm(spec, trials, run_off, lanes[0].setting, lanes, ()), seeds)


def drop_if_behind(context: RunContext, baseline: ArmSpec, idea: ArmSpec) -> None:
    """Ends a screen's experiment early, by raising `Dropped`."""
    plan, protocol = context.plan, context.plan.protocol

    def run(spec: ArmSpec, wanted: Sequence[tuple[Setting, int]], stage: str) -> list[Trial]:
        context.log.expect(len(wanted) * plan.budget.steps)
        return _try_lanes(context, spec, wanted, stage)[0]

    theirs, ours = ((spec.space, functools.partial(run, spec)) for spec in (baseline, idea))
    budget = protocol.trials if protocol.tunes_each_seed else catalog.preset("protocol", "fast")["trials"]
    if deficit := deficit_of(theirs, ours, plan.seeds, budget, idea.higher_is_better):
        raise Dropped(
            f"It was clearly behind on each of {deficit.seeds} seeds, after a first round of tuning: a "
            f"median validation {plan.metric} of {number(deficit.idea)} against "
            f"{number(deficit.baseline)}. That is no verdict."
        )


def extend(context: RunContext, arm: Arm, seeds: Sequence[int]) -> Arm:
    """The arm on a longer list of seeds. They keep its setting, unless each seed tunes itself."""
    trainer, lanes, new_seeds = arm.spec.trainer, list(arm.lanes), seeds[len(arm.lanes) :]
    if new_seeds and context.plan.protocol.tunes_each_seed:
        trials, chosen = _choose_for_each_seed(context, arm.spec, new_seeds)
        lanes += chosen
        typical = most_typical([lane.setting for lane in lanes])
        arm = replace(arm, trials=[*arm.trials, *trials], setting=typical)
    context.log.phase("test", arm.spec.role)
    if untrained := seeds[len(lanes) :]:
        context.log.stage(f"{arm.spec.name}: {len(untrained)} more seeds")
        lanes += trainer.train([arm.setting], untrained, True, _listener(context, arm.spec))[0]
    scores = [*arm.scores, *trainer.score(lanes[len(arm.scores) :], "test")]
    context.log.note(f"{arm.spec.name}: test scores {', '.join(map(number, scores))}")
    return replace(arm, lanes=lanes, scores=scores)


def _choose_on_validation(
    context: RunContext, spec: ArmSpec
) -> tuple[list[Trial], list[Trial], list[Trained]]:
    protocol = context.plan.protocol

    def run(proposed: Sequence[Setting], stage: str) -> list[Trial]:
        return _try(context, spec, proposed, stage, protocol.seeds_for_tuning, "validation")[0]

    trials = search(spec.space, protocol.trials, run, spec.higher_is_better)
    best = finalists(trials, protocol.finalists, spec.higher_is_better)
    run_off, lanes = _try(context, spec, best, "run-off", context.plan.seeds, "validation")
    return trials, run_off, lanes[run_off.index(ranked(run_off, spec.higher_is_better)[0])]


def _choose_for_each_seed(
    context: RunContext, spec: ArmSpec, seeds: Sequence[int]
) -> tuple[list[Trial], list[Trained]]:
    best: dict[int, tuple[Trial, Trained]] = {}  # the other lanes' weights are let go

    def run(wanted: Sequence[tuple[Setting, int]], stage: str) -> list[Trial]:
        trials, lanes = _try_lanes(context, spec, wanted, stage)
        for trial, lane in zip(trials, lanes, strict=True):
            so_far = best.setdefault(lane.seed, (trial, lane))[0]
            if ranked([so_far, trial], spec.higher_is_better)[0] is trial:
                best[lane.seed] = trial, lane
        return trials

    context.log.phase("tune", spec.role)
    trials = search_each_seed(spec.space, seeds, context.plan.protocol.trials, run, spec.higher_is_better)
    for seed in seeds:
        context.log.note(f"{spec.name}: seed {seed} chose {settings(best[seed][0].setting)}")
    return list(itertools.chain(*trials.values())), [best[seed][1] for seed in seeds]


def _try_lanes(
    context: RunContext, spec: ArmSpec, wanted: Sequence[tuple[Setting, int]], stage: str
) -> tuple[list[Trial], list[Trained]]:
    """A trial for each setting, on the validation data of the seed beside it."""
    context.log.stage(f"{spec.name}: {stage}, {len(wanted)} runs")
    lanes = spec.trainer.train_lanes(wanted, True, _listener(context, spec))
    scores = spec.trainer.score(lanes, "validation")
    trials = [
        Trial(lane.setting, stage, "validation", (lane.seed,), (score,))
        for lane, score in zip(lanes, scores, strict=True)
    ]
    return _concluded(context, spec, trials, [[lane] for lane in lanes]), lanes


def _listener(context: RunContext, spec: ArmSpec) -> OnScores | None:
    return functools.partial(context.log.validation, spec.role) if context.log.callback else None


def _concluded(
    context: RunContext, spec: ArmSpec, trials: list[Trial], lanes: Sequence[Sequence[Trained]]
) -> list[Trial]:
    """The trials as tuning ranks them, once the log has been told."""
    for trial, own in zip(trials, lanes, strict=True):
        for lane, score in zip(own, trial.scores, strict=True):
            if not lane.validation:  # a curve was told while it trained
                context.log.validation(spec.role, lane.setting, lane.seed, {len(lane.diagnostics): score})
    if target := spec.target:
        worst = target.worst(target.price(spec.trainer, each) for each in _reachable(context, spec.space))
        trials = [target.aimed(*each, spec.trainer, worst) for each in zip(trials, lanes, strict=True)]
    for trial in trials:
        context.log.trial(spec.role, trial)
    return trials


def _choose_as_v1(context: RunContext, spec: ArmSpec) -> tuple[list[Trial], list[Trial], list[Trained]]:
    trials, lanes = _try(context, spec, _v1_grid(spec.space), "grid", _v1_seeds(context, spec), "test")
    return trials, [], lanes[trials.index(ranked(trials, spec.higher_is_better)[0])]


def _v1_seeds(context: RunContext, spec: ArmSpec) -> tuple[int, ...]:
    is_baseline = spec.role.startswith(("baseline", "matched"))
    return context.plan.seeds[:V1_BASELINE_SEEDS] if is_baseline else context.plan.seeds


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
    context: RunContext,
    spec: ArmSpec,
    proposed: Sequence[Setting],
    stage: str,
    seeds: Sequence[int],
    split: Split,
) -> tuple[list[Trial], list[list[Trained]]]:
    context.log.stage(f"{spec.name}: {stage}, {len(proposed)} × {len(seeds)} seeds")
    plan = context.plan
    # Trials that set a target have a curve too, where tuning can then take them from the store.
    curve = seeds[0] in plan.seeds or (plan.judge.is_cost and not plan.protocol.tunes_each_seed)
    lanes = spec.trainer.train(proposed, seeds, curve, _listener(context, spec))
    scores = iter(spec.trainer.score(list(itertools.chain(*lanes)), split))
    trials = [
        Trial(setting, stage, split, tuple(seeds), tuple(itertools.islice(scores, len(seeds))))
        for setting in proposed
    ]
    trials = _concluded(context, spec, trials, lanes)
    for trial in trials:
        context.log.note(f"  {settings(trial.setting)}: {split} {number(trial.mean)}")
    return trials, lanes
