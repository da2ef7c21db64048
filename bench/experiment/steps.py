"""The six steps of the protocol."""

from collections.abc import Sequence
from dataclasses import replace

from bench.core.idea import Idea
from bench.experiment import matching
from bench.experiment.arm import Arm, enter, extend, planned_steps, tune_and_test
from bench.experiment.findings import Findings, Leak, Rival
from bench.experiment.lab import Lab
from bench.experiment.mechanism import Examiner, LeakTest, identities_of
from bench.experiment.pairing import Pairing, pair
from bench.experiment.references import References
from bench.report.verdict import NO_DIFFERENCE
from bench.stats.sequential import LOOKS


def conduct(lab: Lab) -> Findings | Leak:
    plan = lab.plan

    # 1. Check what needs no training. Whatever is traced here compiles while the baseline trains.
    lab.journal.stage("checking and compiling")
    entrants = enter(lab, "baseline", plan.baseline), enter(lab, "idea", plan.idea)
    identities = identities_of(plan.idea)
    examiner, leak_test = Examiner(lab, plan.idea.signatures), LeakTest(lab)
    if plan.idea.signatures:
        examiner.require_measurable(entrants[1])
        examiner.instrument(entrants[0], entrants[0].space.start)
    references = References(lab.data, lab.runtime)
    ablated = enter(lab, "ablation", _without_mechanism(plan.idea)) if plan.ablate else None
    for entrant in reversed(entrants):
        if effect := leak_test.before_training(entrant):
            return Leak(entrant.name, effect, identities)

    # 2 and 3. Tune each arm, let its finalists run off on the paired seeds, and test the winner.
    lab.journal.expect(sum(planned_steps(lab, entrant) for entrant in entrants))
    baseline, idea = (tune_and_test(lab, entrant, plan.seeds) for entrant in entrants)
    for arm in (idea, baseline):
        if effect := leak_test.after_training(arm):
            return Leak(arm.entrant.name, effect, identities)
    baseline, idea, pairing = _compare(lab, baseline, idea, references)

    def rival(arm: Arm) -> Rival:
        return Rival(arm, pair(plan, arm.scores, idea.scores, _trivial(references, idea.seeds)))

    # 4. Where cost could explain the result, give the baseline the idea's cost.
    advantages = matching.advantages(baseline, idea, pairing.comparison.verdict)
    resized = {
        m: matching.resize(lab, baseline, idea, m) for m in matching.measures_to_match(lab, advantages)
    }
    matched = _run_resized(
        lab, baseline, {m: found.baseline for m, found in resized.items() if found.baseline}
    )
    if ablated:
        lab.journal.expect(planned_steps(lab, ablated))
    ablation = rival(tune_and_test(lab, ablated, idea.seeds)) if ablated else None

    # 5 and 6. Score the references, and measure each signature with the baseline as its control.
    lab.journal.stage("references and signatures")
    return Findings(
        baseline=baseline,
        idea=idea,
        pairing=pairing,
        identities=identities,
        advantages=advantages,
        matched={measure: rival(arm) for measure, arm in matched.items()},
        unmatched={measure: found.obstacle for measure, found in resized.items() if not found.baseline},
        ablation=ablation,
        references=references.scores(idea.seeds),
        reference_readings=references.readings(idea.seeds),
        checks=examiner.checks(baseline, idea) if plan.idea.signatures else (),
    )


def _without_mechanism(idea: Idea) -> Idea:
    return replace(idea, name=f"{idea.name} (ablated)", fixed={**idea.fixed, **(idea.ablation or {})})


def _trivial(references: References, seeds: Sequence[int]) -> list[float]:
    return next(iter(references.scores(seeds).values()))


def _compare(lab: Lab, baseline: Arm, idea: Arm, references: References) -> tuple[Arm, Arm, Pairing]:
    """With `seeds=auto`, adds seeds until a look decides."""
    if not lab.plan.sequential:
        return baseline, idea, pair(lab.plan, baseline.scores, idea.scores, _trivial(references, idea.seeds))
    for count, threshold in LOOKS:
        if added := count - len(idea.seeds):
            lab.journal.expect(2 * added * lab.plan.budget.steps)
            baseline, idea = (extend(lab, arm, range(count)) for arm in (baseline, idea))
        pairing = pair(lab.plan, baseline.scores, idea.scores, _trivial(references, idea.seeds), threshold)
        lab.journal.note(f"{count} seeds: p = {pairing.comparison.p_value:.3g}, against {threshold}")
        if pairing.comparison.verdict != NO_DIFFERENCE or pairing.comparison.equivalent:
            break
    return baseline, idea, pairing


def _run_resized(lab: Lab, baseline: Arm, resized: dict[str, Idea]) -> dict[str, Arm]:
    """Measures that ask for one width share one arm, and the baseline's own width needs no new one."""
    own_width = baseline.setting.get("width", baseline.entrant.trainer.idea.defaults.get("width"))
    by_width = {own_width: baseline}
    for model in resized.values():
        if model.fixed["width"] not in by_width:
            entrant = enter(lab, "matched", model)
            lab.journal.expect(planned_steps(lab, entrant))
            by_width[model.fixed["width"]] = tune_and_test(lab, entrant, baseline.seeds)
    return {measure: by_width[model.fixed["width"]] for measure, model in resized.items()}
