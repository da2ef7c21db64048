"""Checks what a report states against what its own per-seed values give."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from bench.core.record import json_safe
from bench.core.verdict import Verdict
from bench.core.warning import ResultWarning
from bench.data.tables.table import folded
from bench.report.arms import AblationRecord, ArmRecord
from bench.report.reading import SavedReport
from bench.report.record import RunRecord
from bench.stats.comparison import Comparison

_PRECISION = 1e-5  # summaries may have been computed in float32
# Version 1 rounds its t quantile, and the power behind the last two is partly simulated.
_LOOSER = {"mde": 1e-3, "mde_rel_pct": 1e-3, "mde80": 0.05, "seeds_needed": 0.2}
_FEWEST_SAMPLES = 1000  # of a sampled p-value whose sample size is not recorded


def of_comparison(
    record: RunRecord, stated: Comparison, actual: Comparison, path: str
) -> Iterator[ResultWarning]:
    skipped, p_value = {"imputed"}, actual.p_value or 0.0
    if record.is_version_1 and stated.p_value is not None and _is_sampled(stated.p_value, p_value):
        skipped.add("p_value")
        flips = 2 ** len(actual.diffs)
        exact = f"the exact value is {round(p_value * flips)}/{flips} = " if actual.p_exact else "it is now "
        message = f"The stated p = {stated.p_value:g} is sampled or rounded; {exact}{p_value:.6g}."
        yield ResultWarning("inexact_p", message)
    size, claims = max(map(abs, actual.diffs)), dict(stated)
    for key, value in actual:
        # A mean difference near zero is only as precise as the differences that cancel in it.
        floor = size if key in ("delta_mean", "per_seed_diffs", "ci95") else 0.0
        if key in stated.model_fields_set - skipped and value is not None:
            pair = json_safe(claims[key]), json_safe(value)
            yield from _differs(f"{path}.{key}", *pair, _LOOSER.get(key, _PRECISION), floor)


def of_arm(arm: ArmRecord, path: str) -> Iterator[ResultWarning]:
    if not (scores := arm.per_seed) or not all(map(math.isfinite, scores)):
        return
    mean = math.fsum(scores) / len(scores)
    std = math.hypot(*(score - mean for score in scores)) / math.sqrt(len(scores))
    floor = 0.1 * float(np.median(np.abs(scores)))
    for key, flat, nested, actual in (
        ("mean", arm.mean, arm.full.mean, mean),
        ("std", arm.std, arm.full.std, std),
        ("n", arm.n or None, arm.full.n or None, len(scores)),
        ("per_seed", scores, arm.full.per_seed or None, scores),
    ):
        if flat is not None:
            yield from _differs(f"{path}.{key}", flat, actual, floor=floor * (key != "n"))
        if nested not in (None, flat):
            yield from _differs(f"{path}.full.{key}", nested, actual, floor=floor * (key != "n"))


def of_shares(stated: AblationRecord, actual: AblationRecord, path: str) -> Iterator[ResultWarning]:
    for key in ("share", "share_ci95", "interaction", "interaction_ci95"):
        if (claim := getattr(stated, key)) is not None:
            yield from _differs(f"{path}.{key}", json_safe(claim), json_safe(getattr(actual, key)), floor=1)


def of_costs(record: RunRecord) -> Iterator[ResultWarning]:
    """Checks the costs of reaching a target against the step at which each seed reached it."""
    if (judge := record.judge) is None or (worst := judge.worst) is None:
        return
    for role, arm in record.arms.items():
        costs = arm.arrival.costs(judge.steps)
        missed = [seed for seed, cost in zip(record.seeds, costs, strict=False) if not math.isfinite(cost)]
        filled = [min(cost, worst) if math.isfinite(cost) else worst for cost in costs]
        yield from _differs(f"{role}.arrival.missed", arm.arrival.missed, missed)
        yield from _differs(f"{role}.per_seed", arm.per_seed, filled)


def of_seeds(record: RunRecord, actual: Comparison) -> Iterator[ResultWarning]:
    baseline, idea, seeds = record.baseline, record.idea, record.protocol.seeds
    if record.n_seeds:
        yield from _differs("n_seeds", record.n_seeds, actual.n_pairs)
    if seeds and (len(seeds), len(set(seeds))) != (actual.n_pairs, actual.n_pairs):
        yield ResultWarning(
            "inconsistent",
            f"`protocol.seeds` lists {len(seeds)} seeds, {len(set(seeds))} of them different, "
            f"for {actual.n_pairs} pairs of scores.",
        )
    if baseline.mean is not None and idea.mean is not None and not (baseline.per_seed and idea.per_seed):
        yield from _differs(
            "idea.mean", idea.mean, baseline.mean + (actual.delta_mean or 0), floor=abs(baseline.mean)
        )


def of_verdict(saved: SavedReport, verdict: Verdict, confirmed: bool) -> Iterator[ResultWarning]:
    record, envelope = saved.record, saved.envelope
    for stated in (record, envelope):
        if stated.system_verdict:
            yield from _differs("system_verdict", folded(stated.system_verdict), verdict.system)
        if stated.practical_verdict:
            yield from _differs("practical_verdict", folded(stated.practical_verdict), verdict.practical)
    if envelope.worked is not None:
        yield from _differs("worked", envelope.worked, verdict.system == "worked")
    if envelope.mechanism_ok is not None:
        yield from _differs("mechanism_ok", bool(envelope.mechanism_ok), confirmed)
    if record.is_version_1:
        return
    if envelope.bench_report not in (None, saved.content):
        yield ResultWarning(
            "inconsistent", "The report inside verdict.json is not the one in bench_report.json."
        )
    yield from _differs("mechanism_signature.confirmed", record.mechanism_signature.confirmed, confirmed)
    for check in (check for check in record.mechanism_signature.checks if check.bounded):
        name = f"confirmed` of the check `{check.name}"
        yield from _differs(name, bool(check.confirmed), check.holds_on(check.per_seed))


def _is_sampled(stated: float, exact: float) -> bool:
    error = math.sqrt(exact * (1 - exact) / _FEWEST_SAMPLES) + 1 / _FEWEST_SAMPLES
    return not math.isclose(stated, exact, rel_tol=1e-9) and abs(stated - exact) <= 3 * error


def _differs(
    path: str, stated: Any, actual: Any, precision: float = _PRECISION, floor: float = 0.0
) -> Iterator[ResultWarning]:
    if isinstance(actual, dict) and isinstance(stated, dict):
        for key in actual:
            yield from _differs(f"{path}.{key}", stated.get(key), actual[key], precision, floor)
    elif isinstance(actual, list) and isinstance(stated, list) and len(actual) == len(stated):
        for index, pair in enumerate(zip(stated, actual, strict=True)):
            if warning := next(_differs(f"{path}[{index}]", *pair, precision, floor), None):
                yield warning
                break
    elif all(type(value) in (int, float) for value in (stated, actual)):
        if not math.isclose(stated, actual, rel_tol=precision, abs_tol=precision * floor):
            yield ResultWarning(
                "inconsistent", f"`{path}` is {stated:.7g}, but the per-seed values give {actual:.7g}."
            )
    elif stated != actual:
        yield ResultWarning(
            "inconsistent", f"`{path}` is {stated!r:.80}, but the per-seed values give {actual!r:.80}."
        )
