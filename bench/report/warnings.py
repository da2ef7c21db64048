"""Every reason to distrust a result, derived from its record. Suites and `audit` use the same rules."""

from collections.abc import Iterable, Iterator

import numpy as np

from bench.core.text import number, signed
from bench.core.verdict import BETTER, WORSE
from bench.core.warning import SAMPLED_DATA, ResultWarning, against_the_win
from bench.report import learning
from bench.report.arms import ArmRecord, TrialRecord, learning_rate
from bench.report.data import about_data
from bench.report.divergence import about_divergence
from bench.report.mechanism import about_mechanism
from bench.report.program_warnings import about_programs
from bench.report.record import RunRecord
from bench.report.summary import COSTS, in_words
from bench.report.target_warnings import about_target
from bench.stats import family, paired, signflip
from bench.stats.comparison import COST_TOLERANCE, cost_ratio

# These follow from a smoke run, or from an arm that diverged on every seed, and then add nothing.
_FROM_TOO_LITTLE_TRAINING = (
    *("grid_edge", "grid_untried", "no_learning", "beaten_by_reference", "underpowered"),
    *("dominant_seed", "target_missed", "coarse_target"),
)


def warnings_of(record: RunRecord) -> list[ResultWarning]:
    """The warnings of a report that has scores. Those that could explain a win come first."""
    found = [
        *_about_protocol(record),
        *about_data(record),
        *(list(_about_recipe(record)) or _about_shared_rate(record)),
        *about_programs(record),
        *about_divergence(record),
        *_about_tuning(record),
        *_about_cost(record),
        *learning.about_learning(record.on_scores),
        *about_target(record),
        *learning.about_trivial_target(record),
        *(list(learning.about_saturation(record)) or _about_dominance(record)),
        *about_mechanism(record),
        *learning.about_references(record.on_scores),
        *paired.warnings(record.comparison),
        *family.warnings(len(record.components), len(record.seeds)),
    ]
    if any(each.undermines_win for each in against_the_win(found)):  # a doubted win needs no cause yet
        found = [each for each in found if each.code != "no_ablation"]
    is_explained = record.protocol.smoke or record.has_untrained_arm
    kept = (each for each in found if not (is_explained and each.code in _FROM_TOO_LITTLE_TRAINING))
    return sorted(kept, key=lambda each: not each.undermines_win)


def doubts_among(warnings: Iterable[ResultWarning], record: RunRecord) -> list[ResultWarning]:
    is_win = record.comparison.verdict == BETTER
    return [each for each in warnings if (each.undermines_win and is_win) or each.code == SAMPLED_DATA]


def _about_protocol(record: RunRecord) -> Iterator[ResultWarning]:
    if record.protocol.smoke:
        message = "This is a smoke run: too little tuning and training to support a claim. Use protocol=fair."
        yield ResultWarning("smoke_run", message, undermines_win=True)
    if record.protocol.select_on == "test":
        message = (
            "This is protocol v1: settings come from a fixed grid and are chosen on test data, "
            "the baseline's on four seeds and the idea's on all. Use protocol=fair for a claim."
        )
        yield ResultWarning("selection_on_test", message, undermines_win=True)


def _about_tuning(record: RunRecord) -> Iterator[ResultWarning]:
    for role, arm in record.arms.items():
        if not arm.lr_is_fixed and (edge := _edges_of_seeds(record, arm) or _edge(record, arm)):
            message = (
                f"The learning rate of {arm.name}{edge}, so it may be under-tuned. Widen the range of rates."
            )
            yield ResultWarning("grid_edge", message, undermines_win=role != "idea")
        if (grid := arm.grid) and grid.untried:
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
    """The end of the range that most seeds chose, in words. A few seeds may choose an end by chance."""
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


def _about_shared_rate(record: RunRecord) -> Iterator[ResultWarning]:
    """Warns if neither arm's learning rate was tuned. A rate frozen after a screen counts as tuned."""
    if external := record.provenance.external:  # a program may take no rate at all
        has_choice = record.protocol.trials > 1
        if has_choice and len(external.lr) > 1:
            return
        fact = "The learning rate was not tuned" if has_choice else "Nothing was tuned"
        remedy = "Let both take `lr`, from a range."
    elif _share_one_rate(record):
        fact = f"Both arms were held to a learning rate of {_rate(record.idea):g}"
        remedy = "Let both be tuned."
    else:
        return
    message = f"{fact}, so the difference may only show which arm the rate suits. {remedy}"
    yield ResultWarning("not_tuned", message, undermines_win=True)


def _share_one_rate(record: RunRecord) -> bool:
    baseline, idea = record.baseline, record.idea
    return baseline.lr_is_fixed and idea.lr_is_fixed and _rate(idea) == _rate(baseline)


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
            f"at {number(idea.mean)}, does not beat that. Train both arms alike."
        )
    elif not control and recipe:
        why = record.controls.not_run.get("recipe", "no such control was run.")
        message = (
            f"The arms differ in the {recipe} as well as the {credited}, and "
            f"{baseline.name} was not trained the idea's way: {why}"
        )
    elif not control and baseline.lr_is_fixed and not _share_one_rate(record):
        message = (
            f"{baseline.name} was held to a learning rate of {_rate(baseline):g}, and {idea.name} was not. "
            "Let both be tuned."
        )
    else:
        return
    yield ResultWarning("confounded", message, undermines_win=True)


def _about_cost(record: RunRecord) -> Iterator[ResultWarning]:
    if record.has_untrained_arm:
        return
    verdict, idea, baseline = (
        record.comparison.verdict,
        record.idea,
        record.controls.recipe or record.baseline,
    )
    winner, loser = (idea, baseline) if verdict == BETTER else (baseline, idea)
    # An idea with a margin aims to be no worse at a lower cost, so the baseline's extra cost is no fault.
    is_saving = verdict == WORSE and record.comparison.no_worse
    for measure, unit in () if is_saving else COSTS.items():
        control, factor = record.matched.get(measure), cost_ratio(winner.costs(measure), loser.costs(measure))
        has_advantage = (
            verdict in (BETTER, WORSE) and measure in record.open_costs and factor > COST_TOLERANCE
        )
        if obstacle := record.controls.not_run.get(f"matched_{measure}"):
            gap = f"The baseline could not be given the idea's {unit}: {obstacle}."
        elif control and control.comparison.verdict != verdict:
            gap = (
                f"Against {control.name}, which matches the idea's {unit}, the result is: "
                f"{control.comparison.verdict}."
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
        yield ResultWarning(
            "cost_mismatch", lead + gap + " Compare arms of equal cost." * undermines, undermines
        )
    for arm in (idea, record.baseline):
        if not arm.flops_exact and not (record.judge and record.judge.cost == "time"):
            message = (
                f"The FLOPs of {arm.name} are a lower bound, so equal cost cannot be shown: its step has a "
                "loop of unknown length, or calls code outside JAX. A loop of fixed length is counted."
            )
            yield ResultWarning("cost_unknown", message, undermines_win=arm is idea)


def _about_dominance(record: RunRecord) -> Iterator[ResultWarning]:
    comparison = record.comparison
    diffs = np.array(comparison.diffs)
    if len(diffs) < 4 or not 2 * np.abs(diffs).max() > np.abs(diffs).sum():
        return
    at = int(np.abs(diffs).argmax())
    seed = record.seeds[at] if at < len(record.seeds) else at
    message = (
        f"Seed {seed} accounts for {abs(diffs[at]) / np.abs(diffs).sum():.0%} of the difference. "
        f"The mean difference is {signed(comparison.delta_mean)}, "
        f"and the median {signed(float(np.median(diffs)))}."
    )
    needs_it = signflip.p_value(np.delete(diffs, at)) > comparison.threshold
    yield ResultWarning("dominant_seed", message + " Run more seeds." * needs_it, undermines_win=needs_it)


def _ratio(arm: ArmRecord, other: ArmRecord, measure: str) -> float:
    """The ratio of two arms' costs, or 1 if either is not recorded."""
    cost, unit = arm.cost(measure), other.cost(measure)
    return cost / unit if cost and unit else 1.0


def _rate(arm: ArmRecord) -> float:
    return learning_rate(arm.best_cfg) or 0.0
