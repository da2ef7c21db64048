"""Trains, checks and measures JAX models for the loop."""

import contextlib
import functools
import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from bench.core.errors import InputError
from bench.core.identities import identities_of
from bench.core.judge import BASELINE
from bench.core.record import Json, json_safe
from bench.core.text import counted, number
from bench.core.types import Split
from bench.core.warning import ResultWarning
from bench.experiment.arm import Findings, Run
from bench.experiment.backends.interface import Invalid, Session
from bench.experiment.backends.jax import records
from bench.experiment.backends.jax.arm import ModelArm, ModelSpec, prepare_arm, steps_to
from bench.experiment.backends.jax.backend import JaxPlan
from bench.experiment.backends.jax.collect import collect
from bench.experiment.backends.jax.context import RunContext, context_for
from bench.experiment.backends.jax.duration import announce_duration
from bench.experiment.backends.jax.references import References
from bench.experiment.backends.jax.target import Target
from bench.experiment.backends.jax.variants import without
from bench.experiment.checks.leaks import LeakTest
from bench.experiment.checks.mechanism import SignatureChecker
from bench.experiment.controls.due import run_controls
from bench.experiment.progress import ProgressLog
from bench.experiment.trials import tried
from bench.experiment.tuning import shared
from bench.experiment.tuning.tuner import Proposal, Trial, ranked
from bench.experiment.turns import answered
from bench.report.archive import Archive
from bench.report.arms import ArmRecord
from bench.report.record import RunRecord, Timing
from bench.stats.luck import Jackknife, one_split_factor
from bench.stats.paired import barring_untrained, compare_paired, with_misses
from bench.stats.pairing import Pairing, pair_scores
from bench.training.jackknife import blocks_of
from bench.training.trainer import Trained


@contextlib.contextmanager
def opened(plan: JaxPlan, log: ProgressLog) -> Iterator["JaxSession"]:
    with context_for(plan, log) as context:
        yield JaxSession(context)


class JaxSession(Session[ModelSpec, Trained]):
    plan: JaxPlan

    def __init__(self, context: RunContext):
        self.plan, self.log, self.provenance = context.plan, context.log, context.provenance
        self._context, self._leak_test = context, LeakTest(context)
        self._checker = SignatureChecker(context, self.plan.idea.signatures)
        self._jackknifed: dict[ModelArm, Jackknife] = {}
        self._identities: Mapping[str, Any] | None = None

    @functools.cached_property
    def _references(self) -> References:
        return References(self._context.data, self._context.runtime)

    def check(self) -> tuple[ModelSpec, ModelSpec]:
        """Whatever is traced here compiles while the baseline trains."""
        context, plan = self._context, self.plan
        self.log.stage("checking and compiling")
        idea = prepare_arm(context, "idea", plan.idea)  # first, since after an edit only it must compile
        baseline = prepare_arm(context, "baseline", plan.baseline)
        self._identities = identities_of(plan.idea)
        if plan.idea.signatures:
            self._checker.require_measurable(idea)
            self._checker.compiled_for(baseline, baseline.space.start)
        self._references.scores(())
        for off in (plan.idea.all_off, *plan.idea.components.values()) if plan.backend.ablate else ():
            prepare_arm(context, "ablation", without(plan.idea, off))  # so that a faulty one is refused now
        for spec in (idea, baseline):
            self._require_causal(spec, self._leak_test.before_training(spec))
        announce_duration(context, (baseline, idea))
        target = self._target(baseline) if plan.backend.judge.is_cost else None
        return replace(baseline, target=target), replace(idea, target=target)

    def expect(self, runs: Mapping[ModelSpec, int]) -> None:
        def steps(spec: ModelSpec) -> int:
            return spec.trainer.programs(spec.tuner.reachable(spec.space)[0]).job.budget.steps

        self.log.expect(sum(count * steps(spec) for spec, count in runs.items()))

    def train(self, runs: Sequence[Run[ModelSpec]]) -> list[Trained]:
        """Trains a round. Its runs are of one arm, since these do not take turns, and of one length."""
        spec, log, protocol = runs[0].spec, self.log, self.plan.protocol
        stages = " and ".join(dict.fromkeys(run.stage for run in runs))
        log.stage(f"{spec.name}: {stages}, {counted(len(runs), 'run')}")
        # Trials that set a target have a curve too, where tuning can then take them from the store.
        is_shared = self.plan.backend.judge.is_cost and runs[0].seed in protocol.seeds_for_tuning
        curve = is_shared or runs[0].seed not in protocol.kept_seeds(self.plan.backend.judge)
        listener = functools.partial(log.validation, spec.role) if log.callback else None
        wanted = [(run.setting, run.seed) for run in runs]
        return spec.trainer.train_lanes(wanted, curve, listener, runs[0].share)

    def score(self, spec: ModelSpec, lanes: Sequence[Trained], split: Split) -> list[float]:
        if split == "test":  # so tuning has ended
            spec.trainer.release_short_runs()
        return spec.trainer.score(lanes, split)

    def as_ranked(self, spec: ModelSpec, trial: Trial, lanes: Sequence[Trained]) -> Trial:
        for lane, score in zip(lanes, trial.scores, strict=True):
            if not lane.validation:  # a curve was told while it trained
                self.log.validation(spec.role, lane.setting, lane.seed, {len(lane.diagnostics): score})
        if (target := spec.target) is None:
            return trial
        worst = target.worst(target.price(spec.trainer, each) for each in spec.tuner.reachable(spec.space))
        return target.aimed(trial, lanes, spec.trainer, worst)

    def inspect(self, baseline: ModelArm, idea: ModelArm) -> None:
        for arm in (idea, baseline):
            self._require_causal(arm.spec, self._leak_test.after_training(arm))

    def pair(self, control: ModelArm, idea: ModelArm, alpha: float, main: Pairing | None) -> Pairing:
        plan = self.plan
        if target := idea.spec.target:
            return _pair_costs(plan, target, (control, idea), alpha, main.worst if main else None)
        return pair_scores(
            control.scores,
            idea.scores,
            plan.backend.higher_is_better,
            trivial=next(iter(self._references.scores(idea.seeds).values())),
            margin=plan.margin,
            effect=plan.effect,
            alpha=alpha,
            jackknives=(self._jackknife(control), self._jackknife(idea)),
        )

    def controls(
        self, baseline: ModelArm, idea: ModelArm, verdict: str, tested: Callable[[ModelSpec], ModelArm]
    ) -> tuple[dict[str, ModelArm], dict[str, str]]:
        return run_controls(self._context, self._checker, baseline, idea, verdict, tested)

    def unscored(self) -> RunRecord:
        return records.unscored(self._context).replace(math_check=json_safe(self._identities))

    def with_costs(self, record: ArmRecord, arm: ModelArm) -> ArmRecord:
        return records.with_costs(self.plan, record, arm).replace(jackknife=self._jackknife(arm))

    def with_measurements(self, record: RunRecord, findings: Findings[ModelSpec, Trained]) -> RunRecord:
        """Scores the references, and measures each signature, on the baseline and the controls too."""
        self.log.phase("measure")
        self.log.stage("references and signatures")
        controls = {role: arm for role, (arm, _) in findings.controls.items()}
        has_any = self.plan.idea.signatures
        checks = self._checker.checks(findings.idea, findings.baseline, controls) if has_any else []
        return records.with_measurements(self._context, record, findings, self._references, checks)

    def timing(self) -> Timing:
        runtime = self._context.runtime
        return Timing(
            compile_s=runtime.clock.seconds["compile"],
            train_s=runtime.clock.seconds["train"],
            total_s=self.log.elapsed,
            steps=runtime.steps,
            reused_steps=runtime.reused_steps,
        )

    def own_content(self) -> Json:
        return {"data": json_safe(self.plan.backend.track.data)}

    def attachments(self, findings: Findings[ModelSpec, Trained] | None) -> dict[str, Any]:
        plan = self.plan
        archive = collect(self._context, findings) if findings else Archive(absence="the run was invalid")
        code = {"idea": plan.idea, "baseline": plan.baseline, "track": plan.backend.track}
        return {"_archive": archive, "_code": code}

    def _jackknife(self, arm: ModelArm) -> Jackknife | None:
        data = self._context.data
        if data.track.blocks is None or arm.spec.target:
            return None
        if arm not in self._jackknifed:
            rows = zip(arm.spec.trainer.without_each_block(arm.lanes), arm.scores, strict=True)
            tested = int((blocks_of(data.track, data.examples(arm.seeds[0], "test")) >= 0).sum())
            self._jackknifed[arm] = Jackknife(
                without_block=[row if math.isfinite(score) else [] for row, score in rows],
                variance_factor=1.0 if data.track.folds else one_split_factor(tested, data.budget.n_train),
            )
        return self._jackknifed[arm]

    def _require_causal(self, spec: ModelSpec, effect: float | None) -> None:
        if effect:
            message = (
                f"{spec.name} reads the future: changing later inputs moves earlier outputs by "
                f"{number(effect)} of their size, and {self.plan.backend.track_name} scores every position. "
                "Normalising or pooling over time is the usual cause."
            )
            raise Invalid(ResultWarning("causal_leak", message))

    def _target(self, baseline: ModelSpec) -> Target:
        backend = self.plan.backend
        judge, metric = backend.judge, backend.track.metric
        score = self._score_to_reach(baseline) if judge.target == BASELINE else float(judge.target or 0)
        self.log.note(f"The target is a validation {metric.name} of {number(score)}")
        return Target(judge.by, score, metric.higher_is_better, backend.budget.steps)

    def _score_to_reach(self, baseline: ModelSpec) -> float:
        """The baseline's worst final score, tuned for that, on seeds that are not paired.

        On a paired seed the baseline would always reach its own score, and its equal only half the time.
        """
        protocol, higher_is_better = self.plan.protocol, self.plan.backend.track.metric.higher_is_better
        seeds, budget = protocol.seeds_for_target, protocol.shared_trials

        def run(proposals: list[Proposal]) -> list[Trial]:
            named = [replace(each, stage=f"setting the target, {each.stage}") for each in proposals]
            return tried(self, baseline, named)

        self.log.phase("target", baseline.role)
        self.expect({baseline: budget * len(seeds)})
        trials = answered(shared.search(baseline.space, budget, seeds, higher_is_better), run)
        if not (scores := list(filter(math.isfinite, ranked(trials, higher_is_better)[0].scores))):
            raise InputError(
                f"{baseline.name} diverged at every setting, so it sets no target. Give one as a number."
            )
        return min(scores) if higher_is_better else max(scores)


def _pair_costs(
    plan: JaxPlan, target: Target, arms: tuple[ModelArm, ModelArm], alpha: float, worst: float | None
) -> Pairing:
    """Pairs the costs of reaching the target. A control gets the baseline's `worst`, so the idea's stay."""
    prices = [0.0] * len(arms[0].lanes), [0.0] * len(arms[1].lanes)
    for row, turn in itertools.product(range(len(prices[0])), (0, 1)):
        side = (row + turn) % 2  # the arms take turns to be timed first
        lane = arms[side].lanes[row]
        prices[side][row] = target.price(arms[side].spec.trainer, lane.setting, lane.seed)
    worst, steps = worst or target.worst([*prices[0], *prices[1]]), [steps_to(target, arm) for arm in arms]
    theirs, ours = (
        [min(count * price, worst) for count, price in zip(*own, strict=True)]
        for own in zip(steps, prices, strict=True)
    )
    comparison = compare_paired(theirs, ours, margin=plan.margin, effect=plan.effect, alpha=alpha)
    comparison = barring_untrained(comparison, *(len(arm.diverged) for arm in arms))
    return Pairing(theirs, ours, with_misses(comparison, *(each.count(math.inf) for each in steps)), worst)
