"""Every reason to distrust a run, read off its record. A run, a suite and `audit` all use these rules."""

import math
import statistics
from collections.abc import Iterable, Iterator

import numpy as np

from bench.core.identities import is_broken
from bench.core.text import listed, number, signed
from bench.core.verdict import BETTER, WORSE
from bench.core.warning import ResultWarning
from bench.report.program_warnings import about_programs
from bench.report.record import ArmRecord, CheckRecord, DataRecord, RunRecord, TrialRecord, learning_rate
from bench.report.summary import COSTS, in_words
from bench.report.target_warnings import about_target
from bench.report.terms import terms_of
from bench.stats import paired, signflip
from bench.stats.comparison import COST_TOLERANCE, cost_ratio

WITH_HARD_SIZE = ("recall", "noisy_recall", "mqar", "parity")  # built-in tracks
CEILING = 0.999  # of an accuracy
# As fractions of the trivial predictor's score, the errors that float32 cannot tell from none.
FLOOR, SQUARED_FLOOR = 1e-6, 1e-10
_SQUARED = ("MSE", "standardized MSE", "R2")
ROUNDING = 1e-5  # of a score; the order of a sum alone moves one this far
SHRUNK = 2  # times fewer parameters, from which an ablation tests size and no mechanism
# References that never look at the input, besides each track's first.
_TRIVIAL = ("commonest", "unigram", "guess", "always_positive", "median")


def warnings_of(record: RunRecord) -> list[ResultWarning]:
    """For a run that has scores."""
    return [
        *_about_protocol(record),
        *about_programs(record),
        *_about_divergence(record),
        *_about_tuning(record),
        *_about_recipe(record),
        *_about_cost(record),
        *_about_mechanism(record),
        *_about_learning(record.on_scores),
        *about_target(record),
        *_about_trivial_target(record),
        *(list(_about_saturation(record)) or _about_dominance(record)),
        *_about_references(record.on_scores),
        *paired.warnings(record.comparison),
    ]


def doubts_among(warnings: Iterable[ResultWarning], record: RunRecord) -> list[ResultWarning]:
    return [each for each in warnings if each.undermines_win and record.comparison.verdict == BETTER]


def _about_protocol(record: RunRecord) -> Iterator[ResultWarning]:
    if record.protocol.smoke:
        message = "This is a smoke run: too little tuning and training to support a claim. Use protocol=fair."
        yield ResultWarning("smoke_run", message, undermines_win=True)
    if record.protocol.select_on == "test":
        message = (
            "This replays the earlier bench: settings come from a fixed grid and are chosen on test data, "
            "the baseline's on four seeds and the idea's on all. Use protocol=fair for a claim."
        )
        yield ResultWarning("selection_on_test", message, undermines_win=True)


def _about_divergence(record: RunRecord) -> Iterator[ResultWarning]:
    for arm in record.arms.values():
        if arm.diverged and len(arm.diverged) >= len(arm.per_seed):
            message = (
                f"{arm.name} diverged on every seed, even at its best setting, so no win can be claimed."
            )
            yield ResultWarning("diverged", message, undermines_win=True)
        elif arm.diverged:
            seeds = ", ".join(map(str, arm.diverged))
            message = (
                f"{arm.name} diverged on seeds {seeds}. They count with the worst score, "
                "so effect sizes are imputed."
            )
            yield ResultWarning("diverged", message)


def _about_tuning(record: RunRecord) -> Iterator[ResultWarning]:
    for role, arm in record.arms.items():
        if not arm.lr_is_fixed and (edge := _edges_of_seeds(record, arm) or _edge(record, arm)):
            message = f"The learning rate of {arm.name}{edge}, so it may be under-tuned."
            yield ResultWarning("grid_edge", message, undermines_win=role != "idea")
        if (grid := arm.grid) and grid.untried and not record.protocol.smoke:
            whose = "a seed tried as few as" if arm.per_seed_cfg else "tuning tried"
            message = (
                f"The grid of {arm.name} is too large for {record.protocol.trials} trials: {whose} "
                f"{grid.values - grid.untried} of its {grid.values} values. "
                "Give more trials, or a smaller grid."
            )
            yield ResultWarning("grid_untried", message, undermines_win=role != "idea")


def _edge(record: RunRecord, arm: ArmRecord) -> str:
    rates, best = _rates(arm.sweep), arm.best_trial(record.higher_is_better)
    rate = learning_rate(arm.best_cfg) or (best.lr if best else None)
    if arm.per_seed_cfg or not rates or rate not in (rates[0], rates[-1]):
        return ""
    end = "lowest" if rate == rates[0] else "highest"
    return f", {rate:g}, is {'the only one' if len(rates) == 1 else f'the {end} of {len(rates)}'} tried"


def _edges_of_seeds(record: RunRecord, arm: ArmRecord) -> str:
    """Where each seed tunes itself, a few choose an end by chance."""
    choices = [
        (learning_rate(setting), _rates(trial for trial in arm.sweep if seed in trial.seeds))
        for seed, setting in zip(record.seeds, arm.per_seed_cfg, strict=False)
    ]
    for end, place in (("lowest", slice(1)), ("highest", slice(-1, None))):
        if 2 * (count := sum(rate in rates[place] for rate, rates in choices)) > len(choices):
            return f" is the {end} tried on {count} of {len(choices)} seeds"
    return ""


def _rates(trials: Iterable[TrialRecord]) -> list[float]:
    return sorted({trial.lr for trial in trials if trial.lr})


def _about_recipe(record: RunRecord) -> Iterator[ResultWarning]:
    baseline, idea, control = record.baseline, record.idea, record.controls.recipe
    if record.comparison.verdict != BETTER:
        return
    recipe = in_words(record.confounders)
    credited = in_words([change for change in record.changes or () if change not in record.confounders])
    if control and control.comparison.verdict != BETTER:
        explained = 1 - record.lead(control.comparison) / record.lead(record.comparison)
        cause = "earned the win" if explained >= 0.5 else "may have earned the win"
        message = (
            f"The {recipe} {cause}, and not the {credited}. Trained the idea's way, "
            f"{baseline.name} goes from {number(baseline.mean)} to {number(control.mean)}, and {idea.name}, "
            f"at {number(idea.mean)}, does not beat that."
        )
    elif not control and recipe:
        why = record.controls.not_run.get("recipe", "no such control was run.")
        message = (
            f"The arms differ in the {recipe} as well as the {credited}, and "
            f"{baseline.name} was not trained the idea's way: {why}"
        )
    elif not control and baseline.lr_is_fixed and not (idea.lr_is_fixed and _rate(idea) == _rate(baseline)):
        message = (
            f"{baseline.name} was held to a learning rate of {_rate(baseline):g}, and {idea.name} was not. "
            "Let both be tuned."
        )
    else:
        return
    yield ResultWarning("confounded", message, undermines_win=True)


def _about_cost(record: RunRecord) -> Iterator[ResultWarning]:
    verdict, idea, baseline = (
        record.comparison.verdict,
        record.idea,
        record.controls.recipe or record.baseline,
    )
    winner, loser = (idea, baseline) if verdict == BETTER else (baseline, idea)
    for measure, unit in COSTS.items():
        control, factor = record.matched.get(measure), cost_ratio(winner.costs(measure), loser.costs(measure))
        has_advantage = (
            verdict in (BETTER, WORSE) and measure in record.open_costs and factor > COST_TOLERANCE
        )
        if obstacle := record.controls.not_run.get(f"matched_{measure}"):
            gap = f"The baseline could not be given the idea's {unit}: {obstacle}."
        elif control and control.comparison.verdict != verdict:
            gap = (
                f"Against {control.name}, of the idea's {unit}, the result is: {control.comparison.verdict}."
            )
        elif has_advantage and not control:
            gap = "No baseline of the idea's cost was run."
        elif (
            has_advantage
            and control
            and max(_ratio(control, idea, measure), _ratio(idea, control, measure)) > COST_TOLERANCE
        ):
            gap = f"The resized baseline, with {control.cost(measure):,.0f}, does not match it either."
        else:
            continue
        lead = f"{winner.name} wins with {number(factor)} times the {unit}. " if has_advantage else ""
        undermines = (
            bool(control) or cost_ratio(idea.costs(measure), baseline.costs(measure)) > COST_TOLERANCE
        )
        yield ResultWarning("cost_mismatch", lead + gap, undermines)
    for arm in (idea, record.baseline):
        if not arm.flops_exact and not (record.judge and record.judge.cost == "time"):
            message = (
                f"The FLOPs of {arm.name} are a lower bound, so equal cost cannot be shown: its step has a "
                "loop of unknown length, or calls code outside JAX. A loop of fixed length is counted."
            )
            yield ResultWarning("cost_unknown", message, undermines_win=arm is idea)


def _about_mechanism(record: RunRecord) -> Iterator[ResultWarning]:
    mechanism, ablation = record.mechanism_signature, record.ablation
    if not record.is_version_1 and (
        broken := [name for name, value in (record.math_check or {}).items() if is_broken(value)]
    ):
        yield ResultWarning("identity_failed", f"The idea's own identities do not hold: {', '.join(broken)}.")
    if bounded := [check for check in mechanism.checks if check.bounded]:
        yield from _about_specificity(record, bounded)
    if ablation and ablation.comparison.verdict != BETTER:
        message = "The idea is not significantly better than its own variant without the mechanism."
        yield ResultWarning("mechanism_not_needed", message, undermines_win=True)
    if obstacle := record.controls.not_run.get("ablation"):
        message = f"The idea's variant without the mechanism could not be run: {obstacle}"
        yield ResultWarning("mechanism_not_needed", message, undermines_win=True)


def _about_specificity(record: RunRecord, checks: list[CheckRecord]) -> Iterator[ResultWarning]:
    """A signature says something only if a sound model without the mechanism fails it."""
    ablation, flaw = record.ablation, _flaw_of_ablation(record.on_scores)
    # A recipe or a size that gives the baseline the signature is no evidence for the idea's mechanism.
    stronger = [role for role in record.control_arms if role != "ablation"]
    on_baseline = [[check.baseline_per_seed, *map(check.controls_per_seed.get, stronger)] for check in checks]
    controls = {"the baseline": [list(filter(_finite, forms)) for forms in on_baseline]}
    # Where the baseline is the same model, a mechanism that it has too cannot be what won.
    if not flaw and not (record.has_one_model and any(controls["the baseline"])):
        ablated = [[check.controls_per_seed.get("ablation")] for check in checks]
        controls["the ablation"] = [list(filter(_finite, forms)) for forms in ablated]
    for by_check in controls.values():
        for check, forms in zip(checks, by_check, strict=True):
            if forms and all(_mostly_fails(check, values) for values in forms):
                return
    names = {"the baseline": "the baseline, or a stronger form of it,"} if stronger else {}
    measured = [names.get(name, name) for name, by_check in controls.items() if any(by_check)]
    if measured:
        verb = "passes" if len(measured) == 1 else "pass"
        found = (
            f"{listed(measured).capitalize()} {verb} the signature too, so it does not single out the idea."
        )
    elif record.comparison.verdict == BETTER and record.mechanism_signature.confirmed:
        found = "The signature was measured on no control, so nothing shows that it could fail."
    else:
        return
    remedy = (
        "Both arms are one model, so claim what differs between them."
        if record.has_one_model
        else "Bound a quantity that the mechanism moves."
        if ablation
        else "Add an `ablation={hyperparameter: value}` that switches the mechanism off, "
        "or a signature that the baseline fails."
    )
    yield ResultWarning("signature_not_specific", f"{found} {flaw or remedy}", undermines_win=True)


def _flaw_of_ablation(record: RunRecord) -> str:
    """Why it lacks more than the mechanism, if it does."""
    ablation, idea = record.ablation, record.idea
    if ablation and ablation.lr_is_fixed and _rate(ablation) != _rate(idea):
        return "The ablation is no control, since it is held to another learning rate."
    if ablation and _ratio(idea, ablation, "params") > SHRUNK:
        return "The ablation is no control, since it has under half of the idea's parameters."
    if ablation and has_learnt(record, record.baseline) and not has_learnt(record, ablation):
        return "The ablation is no control, since it does not learn the task at all."
    return ""


def _about_learning(record: RunRecord) -> Iterator[ResultWarning]:
    if (trivial := _trivial(record)) is None:
        return
    reference = f"the trivial predictor {trivial!r}, at {number(record.references[trivial])}"
    baseline, idea = (has_learnt(record, arm) for arm in (record.baseline, record.idea))
    if not (baseline or idea):
        message = f"Neither arm clearly beats {reference}, so neither has learnt the task."
        yield ResultWarning("no_learning", message, undermines_win=True)
    elif not (baseline and idea):
        arm = record.idea if baseline else record.baseline
        message = (
            f"{arm.name} has not learnt the task. Its {number(arm.mean)} does not clearly beat {reference}."
        )
        yield ResultWarning("no_learning", message, undermines_win=not idea)


def _about_trivial_target(record: RunRecord) -> Iterator[ResultWarning]:
    judge, scores = record.judge, record.on_scores
    if judge and (name := _trivial(scores)) and not has_learnt(scores, ArmRecord(mean=judge.target)):
        message = (
            f"The target, {number(judge.target)}, is not clearly better than the trivial predictor {name!r}, "
            f"at {number(record.references[name])}, so reaching it shows no learning."
        )
        yield ResultWarning("no_learning", message, undermines_win=True)


def has_learnt(record: RunRecord, arm: ArmRecord) -> bool:
    """Whether it beats the trivial predictor by more than luck with the test examples could.

    On fixed data all seeds share that luck, so no test across seeds can rule it out. With n examples, a
    model of noise gains under 10 / n of a squared error, and under two standard errors of an accuracy.
    """
    name = _trivial(record)
    if name is None or (trivial := record.references[name]) is None or arm.mean is None:
        return True
    data = record.data or DataRecord()
    # Windows overlap by their horizon, and a large split is scored on a sample.
    counts = data.examples.get("test", 0) / max(data.horizon, 1), record.protocol.n_test
    examples = min(filter(None, counts), default=math.inf)
    luck = min(10 / examples, 0.5) * (max(abs(trivial), 1) if record.higher_is_better else abs(trivial))
    if record.higher_is_better and 0 < trivial < 1:
        error = math.sqrt(trivial * (1 - trivial) / (examples * data.class_balance))
        luck = min(max(luck, 2 * error), (1 - trivial) / 2)
    sign = 1 if record.higher_is_better else -1
    # One bad seed can spoil a mean. The median does not share the reference's seeds, so it must lead further.
    median = statistics.median(_finite(arm.per_seed) or [arm.mean])
    return sign * (arm.mean - trivial) > luck or sign * (median - trivial) > min(
        5 * luck, max(luck, abs(trivial) / 2)
    )


def _about_saturation(record: RunRecord) -> Iterator[ResultWarning]:
    baseline, idea, name = record.baseline.mean, record.idea.mean, _trivial(record)
    if baseline is None or idea is None or record.judge:  # two arms that end alike may differ in cost
        return
    trivial, is_error = (record.references[name] or 0) if name else 0, not record.higher_is_better
    scores = f"{record.metric} of {number(baseline)} and {number(idea)}"
    if record.metric == "R2":  # 0.9999 is a tenth of the error of 0.999
        trivial, baseline, idea, is_error = 1 - trivial, 1 - baseline, 1 - idea, True
    floor = abs(trivial) * (SQUARED_FLOOR if record.metric in _SQUARED else FLOOR)
    if not is_error and CEILING <= min(baseline, idea) <= max(baseline, idea) <= 1:
        where = f"at the ceiling, with {record.metric} of {CEILING} or more"
    elif is_error and 0 <= min(baseline, idea) <= max(baseline, idea) < floor:
        where = f"at the rounding floor, with {scores}"
    elif record.comparison.verdict in (BETTER, WORSE) and math.isclose(baseline, idea, rel_tol=ROUNDING):
        yield ResultWarning(
            "saturated", "The arms differ only as much as rounding moves a score.", undermines_win=True
        )
        return
    else:
        return
    track, fewer = (
        record.provenance.config.track.to_dict(),
        f"protocol.n_train={max(record.protocol.n_train // 4, 1)}",
    )
    if terms_of(record).track is None:
        advice = "the task cannot tell them apart. Try less data, or a harder task."
    else:
        is_small = track.get("name") in WITH_HARD_SIZE and track.get("size", "small") == "small"
        harder = (
            "track.size=hard"
            if is_small
            else "a harder track, such as a larger track.length where it has one"
        )
        advice = (
            f"the track cannot tell them apart. Make room with {harder}, or with less data, as in {fewer}."
        )
    message = f"Both arms are {where}, so {advice}"
    yield ResultWarning("saturated", message, undermines_win=True)


def _about_dominance(record: RunRecord) -> Iterator[ResultWarning]:
    comparison = record.comparison
    diffs = np.array(comparison.diffs)
    if len(diffs) < 4 or not 2 * np.abs(diffs).max() > np.abs(diffs).sum():
        return
    at = int(np.abs(diffs).argmax())
    seed = record.seeds[at] if at < len(record.seeds) else at
    message = (
        f"Seed {seed} carries {abs(diffs[at]) / np.abs(diffs).sum():.0%} of the difference. Its mean is "
        f"{signed(comparison.delta_mean)}, and its median {signed(float(np.median(diffs)))}."
    )
    needs_it = signflip.p_value(np.delete(diffs, at)) > comparison.threshold
    yield ResultWarning("dominant_seed", message, undermines_win=needs_it)


def _about_references(record: RunRecord) -> Iterator[ResultWarning]:
    if (best := record.best_reference) is None or (score := record.references[best]) is None:
        return
    sign, arms = 1 if record.higher_is_better else -1, (record.baseline, record.idea)
    if beaten := [arm.name for arm in arms if arm.mean is not None and sign * score > sign * arm.mean]:
        message = f"The reference predictor {best!r}, at {number(score)}, beats {listed(beaten)}."
        yield ResultWarning("beaten_by_reference", message)


def _trivial(record: RunRecord) -> str | None:
    """The best of the references that learn nothing of the task."""
    names = [name for at, name in enumerate(record.references) if at == 0 or name in _TRIVIAL]
    return record.replace(references={name: record.references[name] for name in names}).best_reference


def _mostly_fails(check: CheckRecord, values: list[float] | None) -> bool:
    """A bound at the edge of the noise would catch some seed of any model."""
    trained = _finite(values)  # a seed that diverged says nothing of what a trained model does
    return bool(trained) and 2 * sum(not check.holds_on([value]) for value in trained) > len(trained)


def _finite(values: list[float] | None) -> list[float]:
    return list(filter(math.isfinite, values or ()))


def _ratio(arm: ArmRecord, other: ArmRecord, measure: str) -> float:
    """Of their costs; 1 where either is not recorded."""
    cost, unit = arm.cost(measure), other.cost(measure)
    return cost / unit if cost and unit else 1.0


def _rate(arm: ArmRecord) -> float:
    return learning_rate(arm.best_cfg) or 0.0
