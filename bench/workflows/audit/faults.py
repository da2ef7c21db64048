"""Faults of method that a report shows, and claims for which it holds no evidence."""

import math
import re
from collections.abc import Iterator, Mapping

from bench.core.record import Json
from bench.core.text import number
from bench.core.verdict import BETTER, WORSE
from bench.core.warning import ResultWarning
from bench.report.fields import list_at, number_at, object_at, objects_at, scores_at
from bench.report.reading import SavedReport
from bench.report.render.words import COSTS
from bench.stats.contrast import COST_TOLERANCE
from bench.stats.paired import Comparison
from bench.workflows.audit import stored

_ARMS = ("baseline", "idea")
_PARAMETERS_IN_PROSE = re.compile(
    r"(?<![\w.,])(\d{1,3}(?:,\d{3}){1,4}|\d{1,15}) (?:trainable )?param(?:eter)?s\b"
)


def tuning_notices(report: Json, higher_is_better: bool) -> Iterator[ResultWarning]:
    trials = {role: objects_at(report[role], "sweep") for role in _ARMS}
    for role in _ARMS:
        if not trials[role]:
            yield ResultWarning(
                "unsupported", f"No trials of the {role} are recorded, so its tuning cannot be checked."
            )
        elif best := _best_trial(report[role], higher_is_better):
            yield from _selection_on_test(role, report[role], best)
            yield from _grid_edge(role, trials[role], best)
    if 0 < len(trials["baseline"]) < len(trials["idea"]):
        counts = f"{len(trials['idea'])} trials and the baseline {len(trials['baseline'])}"
        yield ResultWarning("unsupported", f"The idea had {counts}, so tuning alone may favour the idea.")
    protocol = object_at(report, "protocol")
    if protocol.get("select_on") == "test" and not any(
        trial.get("split") == "test" for trial in trials["idea"]
    ):
        yield ResultWarning("selection_on_test", "The protocol chooses settings by their test scores.")
    if shared := [seed for seed in list_at(protocol, "tuning_seeds") if seed in list_at(protocol, "seeds")]:
        yield ResultWarning("selection_on_test", f"Seeds {shared} were used both to tune and to evaluate.")


def _best_trial(arm: Json, higher_is_better: bool) -> Json | None:
    scored = [trial for trial in objects_at(arm, "sweep") if number_at(trial, "mean") is not None]
    chosen = [trial for trial in scored if trial.get("cfg") == arm.get("best_cfg")]
    return (max if higher_is_better else min)(chosen or scored, key=lambda trial: trial["mean"], default=None)


def _selection_on_test(role: str, arm: Json, best: Json) -> Iterator[ResultWarning]:
    """Where a trial does not say what it was scored on, its mean may give it away."""
    if best.get("split") == "test":
        yield ResultWarning("selection_on_test", f"The {role}'s setting was chosen by its test scores.")
    scores = scores_at(arm)
    if best.get("split") is not None or len(set(scores)) < 2:
        return
    for count in range(len(scores), 1, -1):
        # Training the same seeds again moves a float32 score in its sixth digit.
        if math.isclose(best["mean"], sum(scores[:count]) / count, rel_tol=1e-5):
            which = f"all {count}" if count == len(scores) else f"the first {count}"
            message = (
                f"The {role}'s setting was chosen on test data: its winning sweep mean, "
                f"{best['mean']:.5g}, is the mean of {which} reported test scores."
            )
            yield ResultWarning("selection_on_test", message)
            return


def _grid_edge(role: str, trials: list[Json], best: Json) -> Iterator[ResultWarning]:
    rates = sorted(
        {rate for trial in trials if (rate := number_at(object_at(trial, "cfg"), "lr")) is not None}
    )
    rate = number_at(object_at(best, "cfg"), "lr")
    if rate is None or rate not in (rates[0], rates[-1]):
        return
    where = (
        "the only one"
        if len(rates) == 1
        else f"the {'lowest' if rate == rates[0] else 'highest'} of {len(rates)}"
    )
    message = (
        f"The {role}'s best learning rate, {rate:g}, is {where} tried, so the {role} may be under-tuned."
    )
    yield ResultWarning("grid_edge", message)


def cost_notices(
    saved: SavedReport, comparison: Comparison, matched: Mapping[str, Comparison]
) -> Iterator[ResultWarning]:
    """`matched` holds the recomputed comparison with each resized baseline."""
    if comparison.verdict not in (BETTER, WORSE):
        return
    winner, loser = reversed(_ARMS) if comparison.verdict == BETTER else _ARMS
    recorded = False
    for measure in ("params", "flops"):
        unit = COSTS[measure]
        more, less = _cost(saved, winner, measure), _cost(saved, loser, measure)
        if not more or not less:
            continue
        recorded = True
        resized = number_at(object_at(object_at(saved.report, "matched"), measure), measure)
        idea_cost = more if winner == "idea" else less
        if more <= COST_TOLERANCE * less:
            continue
        if measure not in matched:
            gap = "no baseline of the idea's cost was run"
        elif matched[measure].verdict != comparison.verdict:
            gap = f"against a baseline of the idea's cost the verdict is: {matched[measure].verdict}"
        elif resized and max(resized / idea_cost, idea_cost / resized) > COST_TOLERANCE:
            gap = f"the resized baseline, with {resized:,.0f}, does not match it either"
        else:
            continue
        excess = f"{more / less:.2f} times the {loser}'s {unit} ({more:,.0f} against {less:,.0f})"
        yield ResultWarning("cost_mismatch", f"The {winner} wins with {excess}, and {gap}.")
    if not recorded:
        yield ResultWarning(
            "unsupported", "The arms' sizes are not recorded, so cost may explain the result."
        )


def _cost(saved: SavedReport, role: str, measure: str) -> float | None:
    """Version 1 has no field for the parameters, but its envelope may give them in words."""
    cost = number_at(saved.report[role], measure)
    if cost is None and measure == "params":
        counts = set(_PARAMETERS_IN_PROSE.findall(str(object_at(saved.envelope or {}, "metrics").get(role))))
        return float(counts.pop().replace(",", "")) if len(counts) == 1 else None
    return cost


def signature_notices(report: Json) -> Iterator[ResultWarning]:
    if not stored.mechanism_confirmed(report):
        return
    signature, checks = object_at(report, "mechanism_signature"), stored.bounded_checks(report)
    if report["bench_version"] == 1:
        if not _mentions(signature, "toleran|threshold|bound"):
            yield ResultWarning("unsupported", "The mechanism is `confirmed` against no stated tolerance.")
        controlled = _mentions(signature, "baseline")
    else:
        controlled = any(list_at(check, "baseline_per_seed") for check in checks)
    if not controlled:
        message = "The signature was not measured on the baseline, which might pass it too."
        yield ResultWarning("signature_not_specific", message)
    elif checks and all(stored.holds(check, "baseline_per_seed") for check in checks):
        yield ResultWarning("signature_not_specific", "The baseline passes every check of the signature too.")


def _mentions(fields: Json, pattern: str) -> bool:
    nested = [key for value in fields.values() if isinstance(value, dict) for key in value]
    return any(re.search(pattern, key, re.IGNORECASE) for key in (*fields, *nested))


def evidence_notices(report: Json, comparison: Comparison, higher_is_better: bool) -> Iterator[ResultWarning]:
    if not all(scores_at(report[role]) for role in _ARMS):
        message = "The arms' per-seed scores are missing, so the test rests on the stated differences."
        yield ResultWarning("unsupported", message)
    mde = number_at(report["comparison"], "mde")
    if mde and comparison.mde80 and "mde80" not in report["comparison"]:
        message = (
            f"The stated mde, {number(mde)}, is found only about half the time. "
            f"With 80% power these seeds find {number(comparison.mde80)}."
        )
        yield ResultWarning("underpowered", message)
    for role in _ARMS:
        if diverged := list_at(report[role], "diverged"):
            yield ResultWarning(
                "diverged", f"The {role} diverged on seeds {diverged}, whose scores are imputed."
            )
    sign = 1 if higher_is_better else -1
    means = [mean for role in _ARMS if (mean := number_at(report[role], "mean")) is not None]
    references = object_at(report, "references")
    for name in references:
        score = number_at(references, name)
        if score is not None and means and all(sign * score > sign * mean for mean in means):
            yield ResultWarning(
                "beaten_by_reference", f"The reference {name!r}, at {number(score)}, beats both arms."
            )
