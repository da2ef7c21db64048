"""Runs the controls that a result calls for: the idea's recipe, equal cost, and ablations."""

from collections.abc import Callable

from bench.core.errors import InputError
from bench.core.idea import Idea
from bench.core.text import one_line
from bench.core.verdict import BETTER
from bench.experiment.backends.jax.arm import ModelArm, ModelSpec, prepare_arm
from bench.experiment.backends.jax.context import RunContext
from bench.experiment.checks.mechanism import SignatureChecker
from bench.experiment.controls import matching
from bench.experiment.controls.ablations import Ablations, model_differences, only_difference
from bench.experiment.controls.idle_hooks import require_hooks_act
from bench.experiment.controls.recipes import confounders_of, recipe_control
from bench.report.mechanism import lacks_mechanism
from bench.stats.paired import never_trained


def run_controls(
    context: RunContext,
    checker: SignatureChecker,
    baseline: ModelArm,
    idea: ModelArm,
    verdict: str,
    tested: Callable[[ModelSpec], ModelArm],
) -> tuple[dict[str, ModelArm], dict[str, str]]:
    """Runs the controls that are due. Returns them by role, with the reason for any that could not run.

    Each is tuned like any arm. An idea that does not win gets only those that were asked for, and a
    smaller baseline where the baseline wins at a higher cost.
    """
    plan, arms, not_run = context.plan, dict[str, ModelArm](), dict[str, str]()
    if never_trained(len(idea.seeds), len(baseline.diverged), len(idea.diverged)):
        return arms, not_run  # there is no result to explain
    is_win = verdict == BETTER and not plan.protocol.replays_v1

    def run(role: str, model: Idea) -> ModelArm | None:
        try:
            spec = prepare_arm(context, role, model, idea.spec.target)
            if role == "recipe":
                require_hooks_act(context, spec, idea)
        except InputError as error:  # the idea's own result must not be lost with it
            not_run[role] = one_line(str(error).partition("\n")[0])
            return None
        return tested(spec)

    if is_win and confounders_of(plan) and (arm := run("recipe", recipe_control(plan))):
        arms["recipe"] = arm

    # Resize the recipe's control, or the idea could beat one control by size and the other by its recipe.
    control = arms.get("recipe", baseline)
    is_one_size = all(len(set(matching.costs_of(control, each))) == 1 for each in ("params", "flops"))
    # Measures that ask for one width share one arm.
    by_width = {matching.width_of(control): control} if is_one_size else {}
    for measure in matching.measures_to_match(context, control, idea, verdict):
        role, resized = f"matched_{measure}", matching.resize(context, control, idea, measure)
        if resized.baseline is None:
            not_run[role] = resized.obstacle
        elif arm := by_width.get(width := resized.baseline.fixed["width"]) or run(role, resized.baseline):
            arms[role] = by_width[width] = arm

    ablations = Ablations(plan.idea, run)
    if plan.backend.ablate or (plan.backend.ablate is None and is_win):
        ablations.declared()

    def lacks(role: str) -> bool:
        return lacks_mechanism(checker.checks(idea, baseline, arms | ablations.arms), role)

    if is_win and plan.idea.signatures and ablations.arms:
        ablations.narrowed(lacks)
        if lacks("mechanism") or lacks("ablation"):
            ablations.rest(model_differences(plan, baseline.setting))
    elif is_win and plan.idea.signatures and not not_run.get("ablation"):
        # Where the idea says what switches its mechanism off, another difference is not the mechanism.
        difference = only_difference(plan, baseline.setting)
        if difference and (not plan.idea.all_off or difference.keys() <= plan.idea.all_off.keys()):
            arms["ablation"] = baseline
    return arms | ablations.arms, not_run
