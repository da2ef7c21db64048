"""A report in sentences and table rows. They are plain text; each format escapes them its own way."""

import math

from bench.core.record import Json
from bench.core.text import counted, number, settings, signed, with_spread
from bench.core.verdict import BETTER, WORSE
from bench.report.fields import list_at, number_at, object_at, scores_at
from bench.report.reading import is_number
from bench.report.view import View

COSTS = {"params": "parameters", "flops": "FLOPs", "time": "time per step"}  # by measure of cost
READINGS_NOTE = "Readings are medians over the seeds, on test data. They decide nothing."


def headline(view: View) -> str:
    idea, baseline = view.idea["name"], view.baseline["name"]
    margin = number_at(view.comparison, "margin") or 0
    return {
        "helps": f"{idea} beats {baseline}.",
        "harms": f"{idea} loses to {baseline}.",
        "neutral": f"{idea} and {baseline} differ by less than {100 * margin:g}%.",
        "inconclusive": f"These seeds cannot tell {idea} from {baseline}.",
        "invalid": "A model reads the future, so nothing is compared.",
    }[view.practical_verdict]


def setup(view: View) -> str:
    protocol = f"protocol {name}" if (name := view.protocol.get("name")) else "from the earlier bench"
    return f"track {view.content.get('track')}, {protocol}, {paired_seeds(view)}"


def paired_seeds(view: View) -> str:
    seeds = view.content.get("n_seeds") or len(view.seeds) or "an unstated number of"
    return f"{seeds} paired seed{'' if seeds == 1 else 's'}"


def level(comparison: Json) -> str:
    return f"{100 * (1 - (number_at(comparison, 'alpha') or 0.05)):.4g}%"


def method(view: View) -> list[str]:
    """How the arms were tuned and trained, as far as the report records it."""
    rules = view.protocol
    if view.content["bench_version"] == 1:
        return ["The report is from the earlier bench, which chose settings on test data."]
    choice = (
        "each arm's setting was chosen from a fixed grid, on test data"
        if rules.get("select_on") == "test"
        else f"each arm had {rules.get('trials')} tuning {'trial' if rules.get('trials') == 1 else 'trials'} "
        f"on {counted(len(list_at(rules, 'tuning_seeds')), 'separate seed')}, "
        "and its setting was chosen on validation data"
    )
    frozen = " The settings were frozen after a screen, and these seeds are new."
    return [
        f"Protocol {rules.get('name')}: {choice}.{frozen if view.provenance.get('frozen') else ''}",
        f"Each seed trained on {rules.get('n_train')} examples for {rules.get('epochs')} "
        f"{'epoch' if rules.get('epochs') == 1 else 'epochs'}, in batches "
        f"of {rules.get('batch_size')}, and was tested on {rules.get('n_test')}.",
    ]


def how_much(view: View) -> str:
    comparison = view.comparison
    interval = scores_at(comparison, "ci95")
    difference = signed(number_at(comparison, "delta_mean"))
    if interval:
        difference += f" ({level(comparison)} interval {signed(interval[0])} to {signed(interval[-1])})"
    imputed = " Diverged seeds are imputed." if comparison.get("imputed") else ""
    change, ends = number_at(comparison, "relative_change"), scores_at(comparison, "relative_ci95")
    if change is None:
        return f"Its {view.metric} differs by {difference}.{imputed}"
    between = f" ({number(1 + ends[0])} to {number(1 + ends[-1])})" if ends else ""
    return (
        f"Its {view.metric} is {number(1 + change)} times the baseline's{between}, "
        f"a difference of {difference}.{imputed}"
    )


def how_sure(view: View) -> str:
    return f"It is {_test(view.comparison)}."


def mechanism_state(view: View) -> str:
    if view.mechanism.get("confirmed") is True:
        return "confirmed"
    claimed = view.mechanism.get("prediction") or any(c.get("confirmed") is not None for c in view.checks)
    return "not confirmed" if claimed or _failed_in_version_1(view) else "none claimed"


def _failed_in_version_1(view: View) -> bool:
    return view.content["bench_version"] == 1 and view.mechanism.get("confirmed") is False


def mechanism(view: View) -> str:
    """Reads on from the label "Mechanism"."""
    state, claim = mechanism_state(view).capitalize(), view.mechanism.get("prediction")
    if claim and not view.checks and view.content["bench_version"] > 1:
        state += ", as no signature was measured"
    return f"{state}. The claim: {claim}" if claim else f"{state}."


def rivals(view: View) -> list[tuple[str, str]]:
    """A label and a sentence for each further arm."""
    lines = []
    for name in dict.fromkeys(str(arm.get("name")) for arm in view.matched.values()):
        measures = [measure for measure, arm in view.matched.items() if arm.get("name") == name]
        comparison = object_at(view.matched[measures[0]], "comparison")
        equal = " and ".join(COSTS.get(measure, measure) for measure in measures)
        outcome = {BETTER: "beats", WORSE: "loses to"}.get(
            str(comparison.get("verdict")), "cannot be told from"
        )
        sentence = f"At equal {equal}, the idea {outcome} {name}: {_test(comparison)}."
        lines.append(("Equal cost", sentence))
    if view.ablation:
        comparison = object_at(view.ablation, "comparison")
        earned = "earns its place" if view.ablation.get("earned") else "is not shown to help"
        lines.append(("Ablation", f"The mechanism {earned}: with it, the idea is {_test(comparison)}."))
    return lines


def findings(view: View) -> list[tuple[str, str]]:
    if view.practical_verdict == "invalid":
        return []
    return [
        ("How much", how_much(view)),
        ("How sure", how_sure(view)),
        *rivals(view),
        ("Mechanism", mechanism(view)),
    ]


def verdict_sentences(view: View) -> list[str]:
    doubts = [f"In doubt: {doubt.get('message')}" for doubt in view.doubts]
    found = [f"{label}: {text}" if label == "Mechanism" else text for label, text in findings(view)]
    return [headline(view), *found, *doubts]


def arm_sentence(view: View, arm: Json) -> str:
    if number_at(arm, "mean") is None:
        return f"{arm['name']}: not scored."
    size = count(arm)
    return f"{arm['name']}: test {view.metric} {_score(arm)} at {_setting(arm)}; {size} parameters."


def arm_table(view: View) -> list[list[str]]:
    """The header, then the arms, then the references."""
    rows = [
        [str(arm.get("name")), _score(arm), count(arm), mega(arm), _milli(arm), _setting(arm)]
        for arm in view.arms
    ]
    rows += [
        [name, number(number_at(view.references, name)), "", "", "", "reference"] for name in view.references
    ]
    return [["", f"test {view.metric}", "params", "MFLOP/step", "ms/step", "setting"], *rows]


def readings_table(view: View) -> list[list[str]]:
    """A column for each arm and for the best reference. A curve is given by its two ends."""
    taken, best = view.readings, view.best_reference
    columns = [(str(view.roles[role].get("name")), arm) for role, arm in taken.arms.items()]
    columns += [(best, taken.references[best])] if best in taken.references else []
    rows = [["reading", *(title for title, _ in columns)]]
    for name in taken.names:
        last, medians = taken.length(name), [subject.median(name) for _, subject in columns]
        for point in dict.fromkeys((1, last) if last else ()):
            values = [median[point - 1] if point <= len(median) else math.nan for median in medians]
            title = f"{name} at {taken.along} {point}" if last > 1 else name
            rows.append([title, *(number(value if math.isfinite(value) else None) for value in values)])
    return rows


def check_table(view: View) -> list[list[str]]:
    rows = [
        [
            str(check.get("name")),
            bounds(check),
            span(check, "per_seed"),
            span(check, "baseline_per_seed"),
            check_result(check),
        ]
        for check in view.checks
    ]
    return [["signature", "bound", "idea", "baseline", ""], *rows]


def check_notes(view: View) -> list[str]:
    return [f"{check.get('name')}: {check['note']}." for check in view.checks if check.get("note")]


def limits(view: View, with_budget: bool = True) -> list[str]:
    """What the result does not show, whatever it is."""
    sizes = view.protocol
    budget = (
        f", with {sizes['n_train']} training examples for {sizes['epochs']} epochs"
        if (with_budget and "n_train" in sizes and "epochs" in sizes)
        else ""
    )
    lines = [f"This is one track, {view.content.get('track')}{budget}."]
    lines += [str(view.content["track_caveat"])] if view.content.get("track_caveat") else []
    tried = [
        f"{arm.get('name')} tried {grid.get('tried')} of {grid.get('size') or 'a range of'} settings"
        for arm in view.arms
        if (grid := object_at(arm, "grid")).get("subsampled")
    ]
    return lines + ([f"Besides the learning rate, {'; '.join(tried)}."] if tried else [])


def no_warnings(view: View) -> str:
    if view.content["bench_version"] == 1:
        return "The earlier bench gave no warnings. `python -m bench audit` looks for faults in its reports."
    return "No warnings."


def run_time(view: View) -> str:
    timing, device = object_at(view.content, "timing"), object_at(view.provenance, "device")
    total, compiling = number_at(timing, "total_s"), number_at(timing, "compile_s")
    if total is None or compiling is None:
        return ""
    devices = f"{device.get('count')} × {device.get('kind')}"
    took = f"The whole run took {number(total)} s on {devices}, with {number(compiling)} s of compiling."
    return f"{took} {reuse(view)}".rstrip()


def reuse(view: View) -> str:
    """Empty where nothing came from the result store."""
    timing = object_at(view.content, "timing")
    reused, computed = (number_at(timing, key) or 0 for key in ("reused_steps", "steps"))
    return f"Reused {reused:,.0f} of {reused + computed:,.0f} training steps." if reused > 0 else ""


def how_to_run(view: View) -> str:
    if command := view.provenance.get("command"):
        return str(command)
    if objects := list_at(view.provenance, "python_objects"):
        given = ", ".join("baseline" if part == "model" else str(part) for part in objects)
        return f"# From Python: bench.run, with this run's objects ({given}) and its provenance.config"
    return "# This report does not record its command."


def _test(comparison: Json) -> str:
    p_value, adjusted = number_at(comparison, "p_value"), number_at(comparison, "p_holm")
    kind = {"True": "exact ", "False": "sampled "}.get(str(comparison.get("p_exact")), "")
    result = "p unknown" if p_value is None else f"{kind}p = {p_value:.2g}"
    if (alpha := number_at(comparison, "alpha")) not in (None, 0.05):
        result += f" against a threshold of {alpha:g}"
    if adjusted not in (None, p_value):
        result += f" ({adjusted:.2g} after Holm's correction)"
    return f"{_tally(comparison)}, {result}"


def _tally(comparison: Json) -> str:
    wins, differences = number_at(comparison, "idea_wins"), scores_at(comparison, "per_seed_diffs")
    if wins is None:
        wins_unknown = {BETTER: "better on average", WORSE: "worse on average"}
        return wins_unknown.get(str(comparison.get("verdict")), "not clearly different")
    ties = differences.count(0)
    seeds = f"of {comparison.get('n_pairs')} seed{'' if comparison.get('n_pairs') == 1 else 's'}"
    seeds += f" ({ties} tied)" if ties else ""
    if comparison.get("verdict") == WORSE and differences:
        return f"worse on {len(differences) - ties - wins:.0f} {seeds}"
    return f"better on {comparison.get('idea_wins')} {seeds}"


def _score(arm: Json) -> str:
    one_seed = len(list_at(arm, "per_seed")) == 1
    return with_spread(number_at(arm, "mean"), None if one_seed else number_at(arm, "std"))


def _setting(arm: Json) -> str:
    return settings(object_at(arm, "best_cfg"))


def count(arm: Json) -> str:
    return f"{arm['params']:,}" if is_number(arm.get("params")) else "n/a"


def mega(arm: Json) -> str:
    flops = number_at(arm, "flops")
    return number(flops and flops / 1e6)


def _milli(arm: Json) -> str:
    seconds = number_at(arm, "step_s")
    return number(seconds and seconds * 1e3, 2)


def bounds(check: Json) -> str:
    low, high = (number_at(check, end) for end in ("low", "high"))
    ends = [f"{sign} {value:g}" for sign, value in (("≥", low), ("≤", high)) if value is not None]
    return ", ".join(ends).replace("e-0", "e-") or "none"


def span(check: Json, key: str) -> str:
    """The range over the seeds."""
    values = list_at(check, key)
    if not values:
        return "n/a"
    finite = list(filter(is_number, values))
    if not finite:
        return "not finite"
    ends = " to ".join(dict.fromkeys(number(end(finite), 2) for end in (min, max)))
    return ends + (f", {len(values) - len(finite)} not finite" if len(finite) < len(values) else "")


def check_result(check: Json) -> str:
    if check.get("confirmed") is None:
        return "observed"
    if not check["confirmed"]:
        return "fails"
    return "holds in both" if check.get("distinguishes") is False else "holds"
