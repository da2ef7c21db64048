"""The paragraph of methods for a paper: what a conference's checklist asks, as far as the reports hold it.

A clause is a function of one report. It never begins with a name, so that it can follow "On this track, ".
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import astuple

from bench.core.record import canonical
from bench.core.text import counted, label, listed, number, readable_size
from bench.report import summary, targets
from bench.report.arms import ArmRecord, is_ablation
from bench.report.record import RunRecord
from bench.report.terms import terms_of
from bench.stats.comparison import ALPHA
from bench.stats.sequential import AUTO

_MOST_LISTED = 4  # names or values; more are counted, or given as a range
_LIBRARIES = {"python": "Python", "jax": "JAX", "flax": "Flax", "optax": "Optax"}
_LIBRARIES |= {"numpy": "NumPy", "scipy": "SciPy"}
_SETTINGS = {"lr": "learning rate", "weight_decay": "weight decay", "batch_size": "batch size"}
_HOOKS = {
    "loss": "a custom loss",
    "objective": "an objective of its own",
    "aux_loss": "an auxiliary loss",
    "augment": "augmentation",
    "init": "a custom initialisation",
    "after_step": "a change to the weights after each step",
    "eval_params": "separate weights for scoring",
    "frozen": "frozen parameters",
}
_CONTROLS = {"recipe": "the baseline trained the idea's way", "ablation": "the idea without its mechanism"}


def methods(runs: Sequence[RunRecord], correction: str = "") -> str:
    """The paragraph for one experiment or several. For several, `correction` says how p allows for that."""
    scored = [run for run in runs if not run.is_invalid]
    current = [run for run in scored if not run.is_version_1]
    sentences = [
        _subject(runs),
        *_each(runs, _status),
        *_each(current, _training, _differences, _sizes),
        *_each(scored, _seeds),
        *_each(current, _randomness, summary.tuning, _choice, _other_budget),
        *_search(current),
        *_each(scored, _measure, _failures, _spread, _test_again if correction else _test),
        *_each(current, _intervals, _margin, _controls, _shares),
        *([correction] * bool(scored) if correction else _each(current, _correction)),
        *_compute(current),
        *_each(runs, _hardware, _software),
    ]
    return " ".join(sentences)


def _each(runs: Sequence[RunRecord], *clauses: Callable[[RunRecord], str]) -> Iterator[str]:
    """Each clause once if it holds for all the experiments, and otherwise once for each group of them."""
    for clause in clauses:
        groups: dict[str, list[RunRecord]] = {}
        for run in runs:
            groups.setdefault(clause(run), []).append(run)
        for text, group in groups.items():
            if text:
                yield text[0].upper() + text[1:] if len(groups) == 1 else f"{_which(group, runs)}, {text}"


def _which(group: Sequence[RunRecord], runs: Sequence[RunRecord]) -> str:
    for word, name_of in (("On", lambda run: run.track), ("For", lambda run: run.idea.name)):
        names = _distinct(map(name_of, group))
        if len(names) <= _MOST_LISTED and sum(name_of(run) in names for run in runs) == len(group):
            return f"{word} {listed(names)}"
    return f"In {len(group)} of {len(runs)} experiments"


def _distinct(texts: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(texts))


def _subject(runs: Sequence[RunRecord]) -> str:
    def named(names: Iterable[str], kind: str) -> str:
        if len(own := _distinct(names)) > _MOST_LISTED:
            return counted(len(own), kind)
        return own[0] if own == [f"the {kind}"] else f"the {kind}{'s' * (len(own) > 1)} {listed(own)}"

    idea, baseline = (named((run.arms[role].name for run in runs), role) for role in ("idea", "baseline"))
    tracks = [run.track for run in runs if terms_of(run).track and "track" in run.model_fields_set]
    verb = "set out to compare" if all(run.is_invalid for run in runs) else "compared"
    return f"We {verb} {idea} with {baseline}{' on ' + named(tracks, 'task') if tracks else ''}."


def _status(run: RunRecord) -> str:
    if run.is_invalid:
        return "a check found that a model reads the future, so no scores were compared."
    if run.is_version_1:
        return "the results are from a version 1 report, whose settings were chosen on test data."
    return (
        "the tuning and training were those of a smoke run, too short to support a claim."
        * run.protocol.smoke
    )


def _training(run: RunRecord) -> str:
    if clause := terms_of(run).training:
        return clause
    if not (parts := _recipe(run.baseline)):  # release 0.1.0 kept no recipe
        return f"batches held {counted(run.protocol.batch_size, 'example')}." * bool(run.protocol.batch_size)
    return f"the baseline was trained with {listed(list(filter(None, parts.values())))}."


def _differences(run: RunRecord) -> str:
    theirs, ours, changes = _recipe(run.baseline), _recipe(run.idea), []
    if not (theirs and ours):
        return ""
    for part, words in ours.items():
        if words != theirs[part]:
            changes.append(
                words or f"no {_HOOKS.get(part, 'clipping').removeprefix('a ').removeprefix('an ')}"
            )
        elif part in (run.changes or ()):  # the same words, for other code or other values
            changes.append(f"its own variant or settings of the {summary.in_words([part])}")
    return f"the idea was trained in the same way{', but with ' + listed(changes) if changes else ''}."


def _recipe(arm: ArmRecord) -> dict[str, str]:
    """An arm's recipe in words, under the names in `changes`. A part that the arm lacks is empty."""
    if (recipe := arm.recipe) is None:
        return {}
    is_tuned = len({canonical(trial.cfg.get("batch_size")) for trial in arm.sweep}) > 1
    is_constant, parts = recipe.schedule == "constant", summary.recipe_parts(recipe)
    return {
        "optimizer": f"the optimiser {recipe.optimizer}",
        "schedule": "a constant learning rate"
        if is_constant
        else f"a learning-rate schedule ({recipe.schedule})",
        "clip": "" if recipe.clip is None else f"gradients clipped to norm {recipe.clip:g}",
        "batch_size": "a tuned batch size" if is_tuned else f"batches of {recipe.batch_size}",
        **{
            hook: "" if getattr(recipe, hook) in (None, [], "the track's") else f"{words} ({parts[hook]})"
            for hook, words in _HOOKS.items()
        },
    }


def _sizes(run: RunRecord) -> str:
    rules = run.protocol
    if not rules.epochs:
        return ""
    return (
        f"a model trained for {counted(rules.epochs, 'epoch')} on {rules.n_train:,} examples, with "
        f"{rules.n_val:,} for validation and {rules.n_test:,} for testing."
    )


def _choice(run: RunRecord) -> str:
    arms = run.baseline, run.idea
    if (finalists := max(len(arm.run_off) for arm in arms)) > 1:
        where = "the screen's seeds" if run.provenance.frozen else "the paired seeds"
        return f"the choice was among up to {finalists} finalists, which trained again on {where}."
    if run.protocol.select_on == "test":
        baseline, idea = (max((len(trial.seeds) for trial in arm.sweep), default=0) for arm in arms)
        return f"the baseline was tuned on {counted(baseline, 'paired seed')}, and the idea on {idea}."
    if run.protocol.trials > 1 and terms_of(run).selected_by == run.metric:
        return "settings were chosen by the metric that is compared, so the scores are optimistic."
    return ""


def _other_budget(run: RunRecord) -> str:
    """The clause on why an arm had more or fewer trials than the protocol gives."""
    arms = [] if run.protocol.select_on == "test" else [run.baseline, run.idea]
    budget = run.protocol.trials * max(len(run.idea.per_seed_cfg), 1)
    clauses = {
        "a seed whose best rate was the highest or lowest tried had further trials beyond that rate": any(
            trial.stage == "moved range" for arm in arms for trial in arm.sweep
        ),
        "an arm with a fixed rate needed fewer trials": any(
            arm.lr_is_fixed and len(arm.sweep) < budget for arm in arms
        ),
    }
    found = [clause for clause, holds in clauses.items() if holds]
    return f"{'; '.join(found)}." if found else ""


def _search(runs: Sequence[RunRecord]) -> Iterator[str]:
    """The values that tuning tried. A report does not hold a model's whole grid."""
    theirs, ours = (_values_tried([run.arms[role] for run in runs]) for role in ("baseline", "idea"))
    what = "search" if any(run.protocol.trials > 1 for run in runs) else "runs"
    search = f"The {what}" if len(runs) == 1 else f"Over all experiments, the {what}"
    if theirs == ours != "":
        yield f"{search} covered {ours}."
    elif theirs or ours:
        arms = [
            f"{values} for the {role}" for role, values in (("baseline", theirs), ("idea", ours)) if values
        ]
        yield f"{search} covered {', and '.join(arms)}."


def _values_tried(arms: Sequence[ArmRecord]) -> str:
    tried: dict[str, dict[str, object]] = {}
    for name, value in (item for arm in arms for trial in arm.sweep for item in trial.cfg.items()):
        tried.setdefault(_SETTINGS.get(name, name), {})[label(value)] = value
    parts = []
    for name, values in tried.items():
        numbers = sorted(value for value in values.values() if isinstance(value, int | float))
        texts = list(map(label, numbers)) if len(numbers) == len(values) else list(values)
        if len(numbers) == len(values) > _MOST_LISTED:
            parts.append(f"{name} from {texts[0]} to {texts[-1]}")
        else:
            parts.append(f"{name} = {texts[0]}" if len(texts) == 1 else f"{name} in {{{', '.join(texts)}}}")
    return listed(parts)


def _seeds(run: RunRecord) -> str:
    ran = f"both arms ran on {summary.paired_seeds(run)}"
    if run.is_version_1 or run.provenance.config.seeds != "auto":
        return f"{ran}."
    counts, thresholds = (
        listed(list(map(str, column))) for column in zip(*map(astuple, AUTO.looks), strict=True)
    )
    return (
        f"{ran}, added in rounds until a result was clear, with tests after {counts} seeds at thresholds of "
        f"{thresholds}, which sum to {ALPHA}."
    )


def _randomness(run: RunRecord) -> str:
    if clause := terms_of(run).randomness:
        return clause
    if run.data and run.data.folds > 1:
        return (
            f"a seed set the initial weights, the batch order and which of {run.data.folds} folds was tested."
        )
    if run.data and run.data.hash and run.data.examples:
        return "a seed set the initial weights and the batch order, while the data and its split were fixed."
    # A report does not say whether a user's own generator reads its key.
    data = "any examples that the task draws" if run.provenance.is_users("track") else "the examples drawn"
    return f"a seed set the initial weights, the batch order and {data}, and both arms had the same data."


def _measure(run: RunRecord) -> str:
    if judge := run.judge:
        cost = "training time" if judge.cost == "time" else f"training {targets.unit_of(judge)}"
        origin = " (the tuned baseline's worst final score on separate seeds)" * judge.from_baseline
        return (
            f"the arms were tuned for, and compared by, the {cost} needed to reach {targets.level(judge)}"
            f"{origin}, checked every {counted(judge.resolution, 'step')}."
        )
    if run.is_version_1 or not terms_of(run).knows_test_split:
        return f"the arms were compared by {run.metric}." * ("metric" in run.model_fields_set)
    return f"the arms were compared by their test {run.metric} at the end of training."


def _failures(run: RunRecord) -> str:
    if any(arm.arrival.missed for arm in run.arms.values()):
        return "seeds that never reached the target were kept, at a cost above that of a whole training."
    what = terms_of(run).bad_ending
    return f"seeds that {what} were kept, with the worst score." * any(
        arm.diverged for arm in run.arms.values()
    )


def _spread(run: RunRecord) -> str:
    return "the number after ± is the sample standard deviation over seeds." * (
        run.idea.sample_std is not None
    )


def _test(run: RunRecord) -> str:
    if run.is_version_1:
        return "any p-value is taken from the version 1 report."
    if run.repeats_one_pair:
        return "the seeds were not independent repetitions, so no difference was called significant."
    kind = "an exact" if run.comparison.p_exact else "a sampled"
    level = f" at the {ALPHA} level" * (run.comparison.threshold == ALPHA)
    return (
        f"we tested the per-seed differences with {kind} two-sided sign-flip (paired permutation) "
        f"test{level}, which assumes exchangeable arms under the null hypothesis, but not normality."
    ) + (
        f" Its interval was widened by the seeds' covariance in a jackknife over {luck.blocks} blocks of "
        f"test examples{_corrected_variance(run)}, and a difference also had to pass a t test over them."
        if (luck := run.comparison.examples)
        else ""
    )


def _corrected_variance(run: RunRecord) -> str:
    has_factor = run.idea.jackknife and run.idea.jackknife.variance_factor > 1
    return " (with Nadeau and Bengio's correction for the one training set)" * bool(has_factor)


def _test_again(run: RunRecord) -> str:
    """The clause on the test for a board, which recomputes the p-values of version 1 reports."""
    again = "p-values were worked out again from the stored scores, by the two-sided sign-flip test."
    return again if run.is_version_1 else _test(run)


def _intervals(run: RunRecord) -> str:
    comparison = run.comparison
    if not comparison.ci95:
        return ""
    controls = " (95% against a control)" * (comparison.threshold != ALPHA and len(run.comparisons) > 1)
    return f"intervals are {comparison.level} confidence intervals{controls}, found by inverting that test."


def _margin(run: RunRecord) -> str:
    margin = run.comparison.margin
    return f"the margin of equivalence was {100 * margin:g}% of the baseline's mean." if margin else ""


def _controls(run: RunRecord) -> str:
    def named(role: str) -> str:
        if role in _CONTROLS:
            return _CONTROLS[role]
        if is_ablation(role):
            return "the idea without each of its parts"
        own = role.removeprefix("matched_")  # one arm can match several measures of cost
        names = {cost: arm.name for cost, arm in run.matched.items()}
        costs = [cost for cost, name in names.items() if name == names.get(own)] or [own]
        units = listed([summary.COSTS.get(cost, cost) for cost in costs])
        return f"the baseline resized towards the idea's {units}"

    ran, missing = (_distinct(map(named, roles)) for roles in (list(run.arms)[2:], run.controls.not_run))
    controls = "controls" if len(ran) > 1 else "a control"
    first = f"as {controls}, we tuned and tested {listed(ran)}" if ran else "no control arm was run"
    return f"{first}; {listed(missing)} could not be run." if missing else f"{first}."


def _shares(run: RunRecord) -> str:
    return (
        "an ablation's share of the gain is the idea's mean lead over it, divided by that over the baseline, "
        "with an interval from inverting the same test (Fieller's method)."
    ) * any(arm.share_ci95 is not None for role, arm in run.ablations.items() if role in run.arms)


def _correction(run: RunRecord) -> str:
    if len(run.comparisons) < 2:
        return ""
    holm = f"corrected p-values use Holm's method {summary.families(run)}, and intervals are uncorrected."
    return holm if run.protocol.select_on == "test" else f"a win had to hold against each control too; {holm}"


def _compute(runs: Sequence[RunRecord]) -> Iterator[str]:
    if not (count := sum(_trainings(run, arm) for run in runs for arm in run.arms.values())):
        return
    baselines = {(run.track, run.baseline.name) for run in runs}
    scope = ", counting a shared baseline each time" * (len(baselines) < len(runs))
    scope += ", besides those that set the target" * any(
        run.judge and run.judge.from_baseline for run in runs
    )
    scope += ", besides those of the screen" * any(run.provenance.frozen for run in runs)
    yield f"In all, there were {count:,} training runs{scope}."
    yield from _time(runs)
    if memory := max(arm.memory_bytes or 0 for run in runs for arm in run.arms.values()):
        yield f"Training at the chosen settings needed up to {readable_size(memory)} of memory on a device."


def _time(runs: Sequence[RunRecord]) -> Iterator[str]:
    """The sentence on compute time. It is an estimate if most runs came from the store."""
    wall = sum(run.timing.total_s for run in runs)
    fresh, reused = sum(run.timing.steps for run in runs), sum(run.timing.reused_steps for run in runs)
    if fresh >= reused and math.isfinite(wall):
        share = number(100 * reused / max(fresh + reused, 1), 2)
        cached = f", with {share}% of the training reused from a cache" if reused else ""
        summed = ", summed over the experiments" * (len(runs) > 1)
        yield f"All of it took {_duration(wall)} of wall-clock time{summed}{cached}."
    elif reused and (estimate := sum(_seconds(run, arm) for run in runs for arm in run.arms.values())):
        basis = (
            "one after another, at each arm's median time for a run"
            if not any(terms_of(run).counts_steps for run in runs)
            else "for the training steps alone, at the fastest speeds measured"
        )
        yield f"Most were reused from a cache, so their time is an estimate: {_duration(estimate)} {basis}."


def _trainings(run: RunRecord, arm: ArmRecord) -> int:
    if arm.runs:
        return arm.runs.count
    is_frozen = any(each.name == arm.name for each in run.provenance.frozen)  # its trials are the screen's
    tried = (
        []
        if is_frozen
        else [
            (trial.cfg, seed) for trial in (*arm.short_runs, *arm.sweep, *arm.run_off) for seed in trial.seeds
        ]
    )
    chosen = [(arm.setting_at(row), seed) for row, seed in enumerate(run.seeds)]
    return len(set(map(canonical, [*tried, *chosen])))


def _seconds(run: RunRecord, arm: ArmRecord) -> float:
    rules = run.protocol
    steps = rules.epochs * math.ceil(rules.n_train / max(rules.batch_size, 1))
    return _trainings(run, arm) * (arm.seconds or steps * (arm.step_s or 0))


def _duration(seconds: float) -> str:
    unit, size = ("s", 1) if seconds < 100 else ("min", 60) if seconds < 6000 else ("h", 3600)
    return f"{number(seconds / size, 2)} {unit}"


def _hardware(run: RunRecord) -> str:
    device, precision = run.provenance.device, run.provenance.precision
    if not device.name:
        return ""
    hosts = f" of {device.hosts} hosts" * (device.hosts > 1)
    is_reduced = device.platform != "cpu" and precision.matmul not in ("", "highest")
    products = f", with matrix products at JAX's {precision.matmul} precision" * is_reduced
    return f"the work ran on {device.name}{hosts}{products}."


def _software(run: RunRecord) -> str:
    versions = run.provenance.versions
    libraries = _LIBRARIES if terms_of(run).counts_steps else {}  # those of a program are not known
    used = [f"{title} {versions[name]}" for name, title in libraries.items() if name in versions]
    kit = [f"pairedbench {versions['pairedbench']}"] if "pairedbench" in versions else []
    return f"we used {listed([*kit, *used])}." if kit or used else ""
