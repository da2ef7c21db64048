"""A result in sentences. Every format takes its summary from `findings` and `warning_rows`."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from bench.core.text import counted, listed, number, settings, signed, with_spread
from bench.core.verdict import BETTER, WORSE
from bench.core.warning import SAMPLED_DATA, ResultWarning, against_the_win, codes_of
from bench.report import targets
from bench.report.arms import ArmRecord, ControlRecord, Recipe, kind_of
from bench.report.data import limit_rows
from bench.report.document.blocks import Row
from bench.report.evidence import evidence
from bench.report.mechanism_rows import ablation_rows, mechanism_rows
from bench.report.record import CheckRecord, RunRecord
from bench.report.terms import terms_of
from bench.stats.comparison import COST_TOLERANCE

COSTS = {"params": "parameters", "flops": "FLOPs", "time": "time per step"}  # by measure of cost

# Words for the entries of `changes` whose names do not read as nouns.
_CHANGES = {
    "augment": "augmentation",
    "init": "initialisation",
    "eval_params": "choice of scored weights",
    "frozen": "frozen part",
    "batch_size": "batch size",
}


def findings(record: RunRecord) -> list[Row]:
    """The rows of the summary, except the warnings."""
    if record.is_invalid:
        return []
    controls, deciding = _control_rows(record), _deciding(record)
    has_margin = record.comparison.no_worse is not None and record.comparison.verdict != BETTER
    sampled = [doubt for doubt in record.doubts if doubt.code == SAMPLED_DATA]
    return [
        *warning_rows(sampled, sampled),
        *(replace(row, tone="warn") for name, row in controls if name in deciding),
        Row("How much", _how_much(record)),
        Row("How sure", f"It is {evidence(record.comparison)}."),
        *limit_rows(record),
        *([Row("Margin", _margin(record))] if has_margin else []),
        *([Row("Target", targets.measurement(record, record.judge))] if record.judge else []),
        *_changes(record),
        *(row for name, row in controls if name not in deciding),
        *mechanism_rows(record),
        *ablation_rows(record),
        *_tuning_rows(record),
        *terms_of(record).unchecked,
    ]


def other_warnings(record: RunRecord) -> list[Row]:
    """The warnings that `findings` does not hold, with the doubts first."""
    warnings, doubts = (
        [each for each in against_the_win(found) if not (each.code == SAMPLED_DATA and each in record.doubts)]
        for found in (record.warnings, record.doubts)
    )
    return warning_rows(warnings, doubts)


def warning_rows(warnings: Sequence[ResultWarning], doubts: Sequence[ResultWarning] = ()) -> list[Row]:
    """A row for each warning, with the doubts first."""
    return [
        Row("In doubt" if warning in doubts else "Warnings", f"{warning.message} [{warning.code}]", "warn")
        for warning in dict.fromkeys([*doubts, *warnings])
    ]


def headline(record: RunRecord) -> str:
    idea, baseline, comparison = record.idea.name, record.baseline.name, record.comparison
    smoke, end = "Smoke run: " * record.protocol.smoke, f"{_reservation(record)}."
    if record.judge and record.verdict.practical in ("helps", "harms"):
        return f"{smoke}{targets.outcome(record, record.judge)}{end}"
    draws = "seeds and examples" if comparison.examples else "seeds"
    if record.has_untrained_arm:  # its scores are stand-ins, which have no size
        size = ", and one of them diverged on every seed"
    elif comparison.ratio is not None:
        size = f", with {_factor(comparison.ratio - 1)} times its {record.metric}"
    else:
        size = f" by {number(abs(comparison.delta_mean))} in {record.metric}" if comparison.delta_mean else ""
    return (
        smoke
        + {
            "helps": f"{idea} beats {baseline}{size}{end}",
            "harms": f"{idea} loses to {baseline}{size}{end}",
            "neutral": f"{idea} and {baseline} differ by less than {100 * (comparison.margin or 0):g}%{end}",
            "inconclusive": f"These {draws} cannot tell {idea} from {baseline}{end}",
            "invalid": "A model reads the future, so nothing is compared.",
        }[record.verdict.practical]
    )


def _reservation(record: RunRecord) -> str:
    """The caveat that ends the headline of a win or a loss."""
    rivals, doubts = _rivals(record, _deciding(record)), against_the_win(record.doubts)
    if SAMPLED_DATA in codes_of(doubts):
        return ", but that is in doubt: they trained on a sample of the data"
    if record.verdict.practical == "harms" and record.comparison.no_worse:
        return ", which is within the margin"
    if record.verdict.practical == "harms":
        return f", but is not shown to lose to {listed(rivals)}" if rivals else ""
    if not (doubts and record.verdict.practical == "helps"):
        return ""
    if rivals:
        return f", but the win is in doubt: it does not beat {' or '.join(rivals)}"
    # A doubt about a control that could not be run quotes the reason.
    is_missing = any(why in doubt.message for why in record.controls.not_run.values() for doubt in doubts)
    return ", but the win is in doubt" + ": a control could not be run" * is_missing


def controls_survived(record: RunRecord) -> str:
    """The stronger baselines in words, if the win holds against them all."""
    arms = record.stronger_baselines.values()
    holds = (
        record.verdict.practical == "helps"
        and not against_the_win(record.doubts)
        and all(arm.comparison.verdict == BETTER for arm in arms)
    )
    return listed(_rivals(record, [arm.name for arm in arms])) if holds else ""


def _deciding(record: RunRecord) -> list[str]:
    """The names of the controls that put a win in doubt, or that undo a loss at equal cost."""
    verdict = record.comparison.verdict
    arms = record.matched if verdict == WORSE else record.stronger_baselines if record.doubts else {}
    return [
        arm.name for arm in arms.values() if verdict in (BETTER, WORSE) and arm.comparison.verdict != verdict
    ]


def _rivals(record: RunRecord, names: Sequence[str]) -> list[str]:
    roles = (role for role, arm in record.stronger_baselines.items() if arm.name in names)
    words = (
        "the baseline trained its way" if role == "recipe" else "a baseline of equal cost" for role in roles
    )
    return list(dict.fromkeys(words))


def families(record: RunRecord) -> str:
    """The comparisons that Holm's correction covers, as the end of a clause."""
    others = {arm.name for role, arm in record.control_arms.items() if kind_of(role) != "component"}
    apart = f", and separately for the {len(record.components)} components" * (len(record.components) > 1)
    return f"for {len(others | {record.baseline.name})} comparisons{apart}"


def paired_seeds(record: RunRecord) -> str:
    seeds = record.n_seeds or len(record.seeds)
    return counted(seeds, "paired seed") if seeds else "an unstated number of paired seeds"


def on_devices(names: Iterable[str | None]) -> str:
    """The devices' names, as the end of a sentence."""
    known = listed(list(dict.fromkeys(filter(None, names))))
    return known and f", on {known}"


def tuning(record: RunRecord) -> str:
    """How the arms were tuned, as a clause."""
    rules = record.protocol
    if record.idea.per_seed_cfg and rules.trials < 2:
        return "each seed of each arm ran once, with no tuning."
    if record.idea.per_seed_cfg:
        own = terms_of(record).selected_by or "validation score"
        short = f" after short runs of {rules.range_share:.0%} of the steps" * bool(record.idea.short_runs)
        return (
            f"each seed of each arm had {rules.trials} tuning trials{short}, and chose its setting by its "
            f"own {own}."
        )
    choice = (
        "each arm's setting was chosen from a fixed grid, on test data"
        if rules.select_on == "test"
        else f"each arm had {counted(rules.trials, 'tuning trial')} on "
        f"{counted(len(rules.tuning_seeds), 'separate seed')}, and its setting was chosen on validation data"
    )
    frozen = " The settings were frozen after a screen, and these seeds are new."
    return f"{choice}.{frozen if record.provenance.frozen else ''}"


def method(record: RunRecord) -> list[str]:
    """How the arms were tuned and trained, as far as the report records it."""
    if record.is_version_1:
        return ["This is a version 1 report, whose settings were chosen on test data."]
    rules = record.protocol
    sizes = (
        f"Each seed trained on {rules.n_train} examples for {counted(rules.epochs, 'epoch')}, in batches "
        f"of {rules.batch_size}, and was tested on {rules.n_test}."
    )
    return [
        f"Protocol {rules.name}: {tuning(record)}",
        *[sizes] * bool(rules.epochs),
        *table_notes(record),
    ]


def table_notes(record: RunRecord) -> list[str]:
    """How to read the arms' scores and costs, where that is not as usual."""
    rules = record.protocol
    return [
        *filter(None, [terms_of(record).cost_note]),
        *(
            [f"Tuning aimed at the {record.metric}. Test scores are from the last step, and are not judged."]
            if record.judge
            else []
        ),
        *(
            f"{arm.name} took batches of {recipe_parts(arm.recipe)['batch_size']}. "
            f"Its cost is given for {rules.batch_size} examples."
            for arm in record.arms.values()
            if arm.recipe and (arm.recipe.batch_sizes or arm.recipe.batch_size != rules.batch_size)
        ),
    ]


def limits(record: RunRecord) -> list[str]:
    """Sentences on what the experiment cannot show, whatever its verdict."""
    tried = [
        f"{arm.name} tried {arm.grid.tried} of {arm.grid.size or 'a range of'} settings"
        for arm in record.arms.values()
        if arm.grid and arm.grid.subsampled
    ]
    task = f"track, {record.track}" if terms_of(record).track else "task"
    sentences = [
        f"This is one {task}, at one size and length of training.",
        record.track_caveat,
        f"Besides the learning rate, {'; '.join(tried)}." if tried else None,
    ]
    return list(filter(None, sentences))


def how_to_run(record: RunRecord) -> str:
    if command := record.provenance.command:
        return command
    if call := terms_of(record).python_call:
        return f"# From Python: {call}"
    if objects := record.provenance.python_objects:
        given = ", ".join("baseline" if part == "model" else part for part in objects)
        return f"# From Python: bench.run, with this run's objects ({given}) and its provenance.config"
    return "# This report does not record its command."


def score(arm: ArmRecord) -> str:
    return with_spread(arm.mean, arm.sample_std)


def setting(arm: ArmRecord) -> str:
    if arm.best_cfg == {} and arm.per_seed_cfg:
        return "its own setting"
    return ("typically " if arm.per_seed_cfg else "") + settings(arm.best_cfg)


def parameters(arm: ArmRecord) -> str:
    fixed = f" + {arm.fixed_params:,} fixed" if arm.fixed_params else ""
    return "n/a" if arm.params is None else _over_seeds(arm, "params", "{:,.0f}".format) + fixed


def work(record: RunRecord) -> tuple[str, Callable[[ArmRecord], str]]:
    """The heading and the cells of a table's column of computing cost."""
    if not terms_of(record).counts_steps:
        return "s/run", lambda arm: number(arm.seconds)
    return "MFLOP/step", megaflops


def scored(record: RunRecord) -> str:
    """The name of what is compared, with "test" before it only if it is known to be a test score."""
    return (
        f"test {record.metric}" if terms_of(record).knows_test_split and not record.judge else record.metric
    )


def megaflops(arm: ArmRecord) -> str:
    return ("" if arm.flops_exact else "over ") + _over_seeds(arm, "flops", lambda flops: number(flops / 1e6))


def _over_seeds(arm: ArmRecord, measure: str, written: Callable[[float], str]) -> str:
    """A cost, as a range where the seeds chose different architectures."""
    costs = arm.costs(measure)
    return " to ".join(dict.fromkeys(written(end(costs)) for end in (min, max))) if costs else number(None)


def in_words(changes: Sequence[str]) -> str:
    return listed([_CHANGES.get(change, change) for change in changes])


def recipe_parts(recipe: Recipe) -> dict[str, str]:
    """Each part of a recipe in words, under the name that `changes` gives it."""
    parts = {"optimizer": recipe.optimizer, "schedule": recipe.schedule, "loss": recipe.loss}
    parts |= {"aux_loss": recipe.aux_loss or "none", "after_step": recipe.after_step or "none"}
    parts |= {"augment": recipe.augment or "none", "init": recipe.init or "the model's"}
    parts |= {"objective": recipe.objective or "the loss"}
    parts |= {"eval_params": recipe.eval_params or "the trained weights"}
    parts |= {"frozen": listed(recipe.frozen) or "nothing"}
    return parts | {"batch_size": listed(list(map(str, recipe.batch_sizes or [recipe.batch_size])), "or")}


def metric_with_arrow(metric: str, higher_is_better: bool) -> str:
    return f"{metric} {'↑' if higher_is_better else '↓'}"


def bounds(check: CheckRecord) -> str:
    ends = [f"{sign} {value:g}" for sign, value in (("≥", check.low), ("≤", check.high)) if value is not None]
    return ", ".join(ends).replace("e-0", "e-") or "none"


def span(values: list[float] | None) -> str:
    """The range of a signature over the seeds."""
    if not values:
        return "n/a"
    finite = list(filter(math.isfinite, values))
    if not finite:
        return "not finite"
    ends = " to ".join(dict.fromkeys(number(end(finite), 2) for end in (min, max)))
    return ends + (f", {len(values) - len(finite)} not finite" if len(finite) < len(values) else "")


def _how_much(record: RunRecord) -> str:
    comparison = record.comparison
    difference = signed(comparison.delta_mean)
    if ends := comparison.ci95:
        difference += f" ({comparison.level} interval {signed(ends[0])} to {signed(ends[1])})"
    if judge := record.judge:
        outcome = "" if comparison.verdict in (BETTER, WORSE) else f"{targets.outcome(record, judge)}. "
        return outcome + targets.how_much(record, judge, difference)  # otherwise it is in the headline
    imputed = " Diverged seeds are imputed." if comparison.imputed else ""
    if comparison.ratio is None:
        return f"Its {record.metric} differs by {difference}.{imputed}"
    ends = comparison.relative_ci95
    between = f" ({_factor(ends[0])} to {_factor(ends[1])})" if ends else ""
    return (
        f"Its {record.metric} is {_factor(comparison.ratio - 1)} times the baseline's{between}, "
        f"a difference of {difference}.{imputed}"
    )


def _factor(change: float) -> str:
    """A relative change as a factor. A tiny gain gets four digits, since three would write 0.4% as 1."""
    return number(1 + change, 4 if 0 < change < 0.01 else 3)


def _margin(record: RunRecord) -> str:
    comparison = record.comparison
    margin = f"the margin of {100 * (comparison.margin or 0):g}%"
    if not comparison.no_worse:
        bound = (comparison.margin or 0) * abs(record.baseline.mean or 0)
        is_beyond = comparison.verdict == WORSE and min(map(abs, comparison.ci95 or [0])) > bound
        return (
            f"It is worse by more than {margin}."
            if is_beyond
            else f"It is not shown to stay within {margin}."
        )
    costs = {
        unit: (record.idea.cost(measure), record.baseline.cost(measure))
        for measure, unit in COSTS.items()
        if measure != "time"
    }
    costs["time"] = record.idea.seconds, record.baseline.seconds
    ratios = [
        f"{number(ours / theirs, 2)} {'of' if ours < theirs else 'times'} the {unit}"
        for unit, (ours, theirs) in costs.items()
        if ours and theirs and max(ours / theirs, theirs / ours) > COST_TOLERANCE
    ]
    return f"It is no worse than {margin}{', at ' + listed(ratios) if ratios else ''}."


def _tuning_rows(record: RunRecord) -> list[Row]:
    if record.idea.per_seed_cfg or record.is_version_1 or record.protocol.smoke:
        return []
    text = (
        "This compares two settings, one for each arm. All seeds share them, so p does not count the "
        "luck in choosing them. By default each seed tunes itself."
    )
    return [Row("Tuning", text)]


def _changes(record: RunRecord) -> list[Row]:
    idea, baseline = record.idea.recipe, record.baseline.recipe
    if record.changes is None or idea is None or baseline is None:
        return list(terms_of(record).arms)
    sentences = [f"The {in_words(record.changes)}." if record.changes else "Nothing."]
    ours, theirs = recipe_parts(idea), recipe_parts(baseline)
    for change in (change for change in record.changes if change != "model"):
        new, old = ours.get(change), theirs.get(change)
        if new == old:  # the same function, at other values
            new, old = (f"{new} with {settings(recipe.values)}" for recipe in (idea, baseline))
        sentences.append(f"The idea's {in_words([change])} is {new}; the baseline's is {old}.")
    if "optimizer" not in record.changes:
        sentences.append(f"Both arms train with {idea.optimizer}.")
    return [Row("Changes", " ".join(sentences))]


def _against(arm: ControlRecord) -> str:
    outcome = {BETTER: "beats", WORSE: "loses to"}.get(arm.comparison.verdict, "cannot be told from")
    return f"the idea {outcome} {arm.name}: {evidence(arm.comparison)}."


def _control_rows(record: RunRecord) -> list[tuple[str, Row]]:
    """The summary's rows on the stronger baselines, each with the name of its arm."""
    rows = []
    if recipe := record.controls.recipe:
        rows.append((recipe.name, Row("Same recipe", f"With both trained alike, {_against(recipe)}")))
    for name, arm in {arm.name: arm for arm in record.matched.values()}.items():
        equal = " and ".join(
            COSTS.get(measure, measure) for measure, other in record.matched.items() if other.name == name
        )
        rows.append((name, Row("Equal cost", f"At equal {equal}, {_against(arm)}")))
    return rows
