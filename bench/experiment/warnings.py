"""Reasons to distrust a run. Those that could explain a win are its doubts too."""

import math
from collections.abc import Iterator

import numpy as np

from bench.core.text import number
from bench.core.verdict import BETTER
from bench.core.warning import ResultWarning
from bench.experiment import matching
from bench.experiment.findings import Findings
from bench.experiment.plan import Plan
from bench.experiment.tuning.search import is_at_edge
from bench.report.summary import COSTS
from bench.stats import paired
from bench.stats.comparison import COST_TOLERANCE


def warnings_of(plan: Plan, findings: Findings) -> list[ResultWarning]:
    return [
        *_about_protocol(plan),
        *plan.track.notices,
        *_about_divergence(findings),
        *_about_tuning(findings),
        *_about_cost(findings),
        *_about_mechanism(findings),
        *_about_references(plan, findings),
        *paired.warnings(findings.pairing.comparison),
    ]


def _about_protocol(plan: Plan) -> Iterator[ResultWarning]:
    if plan.protocol.smoke:
        message = "This is a smoke run: too little tuning and training to support a claim. Use protocol=fair."
        yield ResultWarning("smoke_run", message, undermines_win=True)
    if plan.protocol.replays_v1:
        yield ResultWarning(
            "selection_on_test",
            "This replays the earlier bench: settings come from a fixed grid and are chosen on test data, "
            "the baseline's on four seeds and the idea's on all. Use protocol=fair for a claim.",
        )


def _about_divergence(findings: Findings) -> Iterator[ResultWarning]:
    for arm in findings.arms.values():
        if len(arm.diverged) == len(arm.seeds):
            message = "diverged on every seed, even at its best setting, so no win can be claimed."
        elif arm.diverged:
            seeds = ", ".join(map(str, arm.diverged))
            message = (
                f"diverged on seeds {seeds}. They count with the worst score, so effect sizes are imputed."
            )
        else:
            continue
        never_trained = len(arm.diverged) == len(arm.seeds)
        yield ResultWarning("diverged", f"{arm.spec.name} {message}", undermines_win=never_trained)


def _about_tuning(findings: Findings) -> Iterator[ResultWarning]:
    for arm in findings.arms.values():
        if is_at_edge(arm.setting, arm.trials):
            yield ResultWarning(
                "grid_edge",
                f"The learning rate of {arm.spec.name}, {arm.setting['lr']:g}, is at the edge of those "
                "tried, so it may be under-tuned.",
                undermines_win=arm.spec.role != "idea",
            )


def _about_cost(findings: Findings) -> Iterator[ResultWarning]:
    verdict = findings.pairing.comparison.verdict
    winner = findings.idea if verdict == BETTER else findings.baseline
    for measure in matching.MEASURES:
        unit, control = COSTS[measure], findings.matched.get(measure)
        if measure in findings.unmatched:
            gap = f"The baseline could not be given the idea's {unit}: {findings.unmatched[measure]}."
        elif control and control.pairing.comparison.verdict != verdict:
            outcome = control.pairing.comparison.verdict
            gap = f"Against {control.arm.spec.name}, of the idea's {unit}, the result is: {outcome}."
        elif not control and measure in findings.advantages:
            gap = "No baseline of the idea's cost was run."
        else:
            continue
        factor = findings.advantages.get(measure)
        lead = f"{winner.spec.name} wins with {number(factor)} times the {unit}. " if factor else ""
        cost_ratio = matching.cost_of(findings.idea, measure) / matching.cost_of(findings.baseline, measure)
        yield ResultWarning(
            "cost_mismatch", lead + gap, undermines_win=bool(control) or cost_ratio > COST_TOLERANCE
        )


def _about_mechanism(findings: Findings) -> Iterator[ResultWarning]:
    if broken := findings.broken_identities:
        yield ResultWarning("identity_failed", f"The idea's own identities do not hold: {', '.join(broken)}.")
    bounded = [check for check in findings.checks if check.bounded]
    if bounded and all(check.distinguishes is False for check in bounded):
        message = "The baseline passes every check of the signature too, so it does not single out the idea."
        yield ResultWarning("signature_not_specific", message, undermines_win=True)
    if findings.ablation and findings.ablation.pairing.comparison.verdict != BETTER:
        message = "The idea is not significantly better than its own variant without the mechanism."
        yield ResultWarning("mechanism_not_needed", message, undermines_win=True)


def _about_references(plan: Plan, findings: Findings) -> Iterator[ResultWarning]:
    sign = 1 if plan.track.metric.higher_is_better else -1
    means = {name: float(np.mean(scores)) for name, scores in findings.references.items()}
    best = max(means, key=lambda name: sign * means[name] if math.isfinite(means[name]) else -math.inf)
    arms = ((findings.baseline, findings.pairing.control), (findings.idea, findings.pairing.idea))
    if beaten := [arm.spec.name for arm, scores in arms if sign * means[best] > sign * np.mean(scores)]:
        yield ResultWarning(
            "beaten_by_reference",
            f"The reference predictor {best!r}, at {number(means[best])}, beats {' and '.join(beaten)}.",
        )
