"""What a report states, against what its own per-seed values give."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from bench.core.record import Json
from bench.core.verdict import Verdict
from bench.core.warning import ResultWarning
from bench.data.tables.table import folded
from bench.report.fields import list_at, number_at, object_at, scores_at
from bench.report.reading import SavedReport, is_number
from bench.stats.paired import Comparison
from bench.workflows.audit import stored

_PRECISION = 1e-5  # summaries may have been computed in float32
# Version 1 rounds its t quantile, and the power behind the last two is partly simulated.
_LOOSER = {"mde": 1e-3, "mde_rel_pct": 1e-3, "mde80": 0.05, "seeds_needed": 0.2}
_FEWEST_SAMPLES = 1000  # of a sampled p-value whose sample size is not recorded


def comparison_notices(report: Json, stated: Json, actual: Comparison, path: str) -> Iterator[ResultWarning]:
    recomputed = actual.to_dict()
    p_stated = number_at(stated, "p_value")
    if report["bench_version"] == 1 and p_stated is not None and _is_sampled(p_stated, actual.p_value):
        del recomputed["p_value"]
        flips = 2**actual.n_pairs
        exact = (
            f"the exact value is {round(actual.p_value * flips)}/{flips} = "
            if actual.p_exact
            else "it is now "
        )
        yield ResultWarning(
            "inexact_p", f"The stated p = {p_stated:g} is sampled or rounded; {exact}{actual.p_value:.6g}."
        )
    size = max(map(abs, actual.per_seed_diffs))
    for key, value in recomputed.items():
        # A mean difference near zero is only as precise as the differences that cancel in it.
        floor = size if key in ("delta_mean", "per_seed_diffs", "ci95") else 0.0
        if key in stated and value is not None:
            yield from _differs(f"{path}.{key}", stated[key], value, _LOOSER.get(key, _PRECISION), floor)


def arm_notices(arm: Json, path: str) -> Iterator[ResultWarning]:
    scores = scores_at(arm)
    if not scores or not all(map(math.isfinite, scores)):
        return
    mean = math.fsum(scores) / len(scores)
    std = math.hypot(*(score - mean for score in scores)) / math.sqrt(len(scores))
    for key, value in {"mean": mean, "std": std, "n": len(scores), "per_seed": scores}.items():
        floor = 0.0 if key == "n" else 0.1 * float(np.median(np.abs(scores)))
        flat, nested = arm.get(key), object_at(arm, "full").get(key)
        if flat is not None:
            yield from _differs(f"{path}.{key}", flat, value, floor=floor)
        if nested not in (None, flat):
            yield from _differs(f"{path}.full.{key}", nested, value, floor=floor)


def seed_notices(report: Json, actual: Comparison) -> Iterator[ResultWarning]:
    if report.get("n_seeds") is not None:
        yield from _differs("n_seeds", report["n_seeds"], actual.n_pairs)
    seeds = [repr(seed) for seed in list_at(object_at(report, "protocol"), "seeds")]
    if seeds and (len(seeds), len(set(seeds))) != (actual.n_pairs, actual.n_pairs):
        yield ResultWarning(
            "inconsistent",
            f"`protocol.seeds` lists {len(seeds)} seeds, {len(set(seeds))} of them different, "
            f"for {actual.n_pairs} pairs of scores.",
        )
    means = [number_at(report[arm], "mean") for arm in ("baseline", "idea")]
    if (
        means[0] is not None
        and means[1] is not None
        and not all(report[arm].get("per_seed") for arm in ("baseline", "idea"))
    ):
        yield from _differs("idea.mean", means[1], means[0] + actual.delta_mean, floor=abs(means[0]))


def verdict_notices(saved: SavedReport, verdict: Verdict, confirmed: bool) -> Iterator[ResultWarning]:
    words = {"system_verdict": verdict.system, "practical_verdict": verdict.practical}
    envelope = saved.envelope or {}
    for key, word in words.items():
        for claim in [folded(str(owner[key])) for owner in (saved.report, envelope) if key in owner]:
            yield from _differs(key, claim, word)
    for key, actual in (("worked", verdict.system == "worked"), ("mechanism_ok", confirmed)):
        if isinstance(envelope.get(key), int):
            yield from _differs(key, bool(envelope[key]), actual)
    if saved.report["bench_version"] == 1:
        return
    if envelope and envelope["bench_report"] != saved.report:
        yield ResultWarning(
            "inconsistent", "The report inside verdict.json is not the one in bench_report.json."
        )
    claimed = object_at(saved.report, "mechanism_signature").get("confirmed")
    yield from _differs("mechanism_signature.confirmed", claimed is True, confirmed)
    for check in stored.bounded_checks(saved.report):
        name = f"confirmed` of the check `{check.get('name')}"
        yield from _differs(name, check.get("confirmed") is True, stored.holds(check) is True)


def _is_sampled(stated: float, exact: float) -> bool:
    error = math.sqrt(exact * (1 - exact) / _FEWEST_SAMPLES) + 1 / _FEWEST_SAMPLES
    return not math.isclose(stated, exact, rel_tol=1e-9) and abs(stated - exact) <= 3 * error


def _differs(
    path: str, stated: Any, actual: Any, precision: float = _PRECISION, floor: float = 0.0
) -> Iterator[ResultWarning]:
    if isinstance(actual, list) and isinstance(stated, list) and len(actual) == len(stated):
        for index, pair in enumerate(zip(stated, actual, strict=True)):
            if notice := next(_differs(f"{path}[{index}]", *pair, precision, floor), None):
                yield notice
                break
    elif is_number(stated) and is_number(actual):
        if not math.isclose(stated, actual, rel_tol=precision, abs_tol=precision * floor):
            yield ResultWarning(
                "inconsistent", f"`{path}` is {stated:.7g}, but the per-seed values give {actual:.7g}."
            )
    elif stated != actual:
        yield ResultWarning(
            "inconsistent", f"`{path}` is {stated!r:.80}, but the per-seed values give {actual!r:.80}."
        )
