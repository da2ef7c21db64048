"""The six steps of the protocol."""

from dataclasses import replace

from bench.core.identities import identities_of
from bench.core.verdict import NO_DIFFERENCE
from bench.experiment.arm import (
    Arm,
    drop_if_behind,
    extend,
    planned_steps,
    prepare_arm,
    target_for,
    tune_and_test,
)
from bench.experiment.backends.jax.context import RunContext
from bench.experiment.backends.jax.references import References
from bench.experiment.backends.jax.variants import ablated
from bench.experiment.checks.leaks import LeakTest
from bench.experiment.checks.mechanism import SignatureChecker
from bench.experiment.controls.due import run_controls
from bench.experiment.findings import ControlArm, Findings, Leak
from bench.experiment.pairing import Pairing, pair, pair_costs
from bench.stats.comparison import ALPHA, LOOKS


def run_protocol(context: RunContext, drop: bool = False) -> Findings | Leak:
    plan = context.plan

    # 1. Check what needs no training. Whatever is traced here compiles while the baseline trains.
    context.log.phase("check")
    context.log.stage("checking and compiling")
    specs = prepare_arm(context, "baseline", plan.baseline), prepare_arm(context, "idea", plan.idea)
    checker, leak_test = SignatureChecker(context, plan.idea.signatures), LeakTest(context)
    # Any idea is behind a baseline that cheats.
    if drop and not plan.judge.is_cost and not leak_test.before_training(specs[0]):
        drop_if_behind(context, *specs)
    identities = identities_of(plan.idea)
    if plan.idea.signatures:
        checker.require_measurable(specs[1])
        checker.compiled_for(specs[0], specs[0].space.start)
    references = References(context.data, context.runtime)
    if plan.ablate and (variant := ablated(plan.idea)):
        prepare_arm(context, "ablation", variant)  # so that a faulty one is refused now
    for spec in reversed(specs):
        if effect := leak_test.before_training(spec):
            return Leak(spec.name, effect, identities)

    # 2 and 3. Tune each arm, let its finalists run off on the paired seeds, and test the winner.
    if plan.judge.is_cost:
        target = target_for(context, specs[0])
        specs = replace(specs[0], target=target), replace(specs[1], target=target)
        if drop:
            drop_if_behind(context, *specs)
    context.log.expect(sum(planned_steps(context, spec) for spec in specs))
    baseline, idea = (tune_and_test(context, spec, plan.seeds) for spec in specs)
    for arm in (idea, baseline):
        if effect := leak_test.after_training(arm):
            return Leak(arm.spec.name, effect, identities)
    baseline, idea, pairing = _compare(context, baseline, idea, references)

    # 4. Where the recipe or the cost could explain the result, or the mechanism be idle, run a control.
    arms, not_run = run_controls(context, baseline, idea, pairing.comparison.verdict)
    controls = {
        role: ControlArm(arm, _pair(context, arm, idea, references, worst=pairing.worst))
        for role, arm in arms.items()
    }

    # 5 and 6. Score the references, and measure each signature, on the baseline and the controls too.
    context.log.phase("measure")
    context.log.stage("references and signatures")
    return Findings(
        baseline=baseline,
        idea=idea,
        pairing=pairing,
        identities=identities,
        controls=controls,
        not_run=not_run,
        references=references.scores(idea.seeds),
        reference_readings=references.readings(idea.seeds),
        checks=checker.checks(idea, baseline, arms) if plan.idea.signatures else (),
    )


def _pair(
    context: RunContext,
    control: Arm,
    idea: Arm,
    references: References,
    alpha: float = ALPHA,
    worst: float | None = None,
) -> Pairing:
    if target := idea.spec.target:
        return pair_costs(context.plan, target, control, idea, alpha, worst)
    trivial = next(iter(references.scores(idea.seeds).values()))
    return pair(context.plan, control.scores, idea.scores, trivial, alpha)


def _compare(
    context: RunContext, baseline: Arm, idea: Arm, references: References
) -> tuple[Arm, Arm, Pairing]:
    """With `seeds=auto`, adds seeds until a look decides."""
    if not context.plan.sequential:
        return baseline, idea, _pair(context, baseline, idea, references)
    for count, threshold in LOOKS:
        if added := count - len(idea.seeds):
            runs = context.plan.protocol.trials if context.plan.protocol.tunes_each_seed else 1
            context.log.expect(2 * added * runs * context.plan.budget.steps)
            baseline, idea = (extend(context, arm, range(count)) for arm in (baseline, idea))
        pairing = _pair(context, baseline, idea, references, threshold)
        context.log.note(f"{count} seeds: p = {pairing.comparison.p_value:.3g}, against {threshold}")
        if pairing.comparison.verdict != NO_DIFFERENCE or pairing.comparison.equivalent:
            break
    return baseline, idea, pairing
