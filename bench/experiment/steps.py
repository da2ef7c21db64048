"""The six steps of the protocol."""

from collections.abc import Sequence
from dataclasses import replace

from bench.core.idea import Idea
from bench.core.identities import identities_of
from bench.core.verdict import NO_DIFFERENCE
from bench.experiment import matching
from bench.experiment.arm import Arm, extend, planned_steps, prepare_arm, tune_and_test
from bench.experiment.context import RunContext
from bench.experiment.findings import ControlArm, Findings, Leak
from bench.experiment.leaks import LeakTest
from bench.experiment.mechanism import SignatureChecker
from bench.experiment.pairing import Pairing, pair
from bench.experiment.references import References
from bench.stats.comparison import LOOKS


def run_protocol(context: RunContext) -> Findings | Leak:
    plan = context.plan

    # 1. Check what needs no training. Whatever is traced here compiles while the baseline trains.
    context.log.stage("checking and compiling")
    specs = prepare_arm(context, "baseline", plan.baseline), prepare_arm(context, "idea", plan.idea)
    identities = identities_of(plan.idea)
    checker, leak_test = SignatureChecker(context, plan.idea.signatures), LeakTest(context)
    if plan.idea.signatures:
        checker.require_measurable(specs[1])
        checker.compiled_for(specs[0], specs[0].space.start)
    references = References(context.data, context.runtime)
    ablated = prepare_arm(context, "ablation", _without_mechanism(plan.idea)) if plan.ablate else None
    for spec in reversed(specs):
        if effect := leak_test.before_training(spec):
            return Leak(spec.name, effect, identities)

    # 2 and 3. Tune each arm, let its finalists run off on the paired seeds, and test the winner.
    context.log.expect(sum(planned_steps(context, spec) for spec in specs))
    baseline, idea = (tune_and_test(context, spec, plan.seeds) for spec in specs)
    for arm in (idea, baseline):
        if effect := leak_test.after_training(arm):
            return Leak(arm.spec.name, effect, identities)
    baseline, idea, pairing = _compare(context, baseline, idea, references)

    def control(arm: Arm) -> ControlArm:
        return ControlArm(arm, pair(plan, arm.scores, idea.scores, _trivial(references, idea.seeds)))

    # 4. Where cost could explain the result, give the baseline the idea's cost.
    advantages = matching.advantages(baseline, idea, pairing.comparison.verdict)
    resized = {
        m: matching.resize(context, baseline, idea, m)
        for m in matching.measures_to_match(context, advantages)
    }
    matched = _run_resized(
        context, baseline, {m: found.baseline for m, found in resized.items() if found.baseline}
    )
    if ablated:
        context.log.expect(planned_steps(context, ablated))
    ablation = control(tune_and_test(context, ablated, idea.seeds)) if ablated else None

    # 5 and 6. Score the references, and measure each signature with the baseline as its control.
    context.log.stage("references and signatures")
    return Findings(
        baseline=baseline,
        idea=idea,
        pairing=pairing,
        identities=identities,
        advantages=advantages,
        matched={measure: control(arm) for measure, arm in matched.items()},
        unmatched={measure: found.obstacle for measure, found in resized.items() if not found.baseline},
        ablation=ablation,
        references=references.scores(idea.seeds),
        reference_readings=references.readings(idea.seeds),
        checks=checker.checks(baseline, idea) if plan.idea.signatures else (),
    )


def _without_mechanism(idea: Idea) -> Idea:
    return replace(idea, name=f"{idea.name} (ablated)", fixed={**idea.fixed, **(idea.ablation or {})})


def _trivial(references: References, seeds: Sequence[int]) -> list[float]:
    return next(iter(references.scores(seeds).values()))


def _compare(
    context: RunContext, baseline: Arm, idea: Arm, references: References
) -> tuple[Arm, Arm, Pairing]:
    """With `seeds=auto`, adds seeds until a look decides."""
    if not context.plan.sequential:
        return (
            baseline,
            idea,
            pair(context.plan, baseline.scores, idea.scores, _trivial(references, idea.seeds)),
        )
    for count, threshold in LOOKS:
        if added := count - len(idea.seeds):
            context.log.expect(2 * added * context.plan.budget.steps)
            baseline, idea = (extend(context, arm, range(count)) for arm in (baseline, idea))
        pairing = pair(
            context.plan, baseline.scores, idea.scores, _trivial(references, idea.seeds), threshold
        )
        context.log.note(f"{count} seeds: p = {pairing.comparison.p_value:.3g}, against {threshold}")
        if pairing.comparison.verdict != NO_DIFFERENCE or pairing.comparison.equivalent:
            break
    return baseline, idea, pairing


def _run_resized(context: RunContext, baseline: Arm, resized: dict[str, Idea]) -> dict[str, Arm]:
    """Measures that ask for one width share one arm, and the baseline's own width needs no new one."""
    own_width = baseline.setting.get("width", baseline.spec.trainer.idea.defaults.get("width"))
    by_width = {own_width: baseline}
    for model in resized.values():
        if model.fixed["width"] not in by_width:
            spec = prepare_arm(context, "matched", model)
            context.log.expect(planned_steps(context, spec))
            by_width[model.fixed["width"]] = tune_and_test(context, spec, baseline.seeds)
    return {measure: by_width[model.fixed["width"]] for measure, model in resized.items()}
