"""Two arms' scores, matched by seed, from arrays or mappings. No seed is ever dropped."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bench.core.errors import InputError
from bench.core.text import number, plain
from bench.core.warning import ResultWarning
from bench.data.tables.table import folded
from bench.stats.pairing import stand_in

MAX_RUNS = 10_000


@dataclass(frozen=True)
class ArmScores:
    name: str
    seeds: tuple[str, ...]  # positions from 0, where the scores came without seeds
    per_seed: tuple[float, ...]
    diverged: tuple[str, ...] = ()

    @property
    def mean(self) -> float:
        return math.fsum(self.per_seed) / len(self.per_seed)

    def to_dict(self) -> dict[str, Any]:
        def as_written(seeds: Iterable[str]) -> list[int | str]:
            return [int(seed) if re.fullmatch(r"-?[0-9]{1,40}", seed) else seed for seed in seeds]

        return {
            "name": self.name,
            "seeds": as_written(self.seeds),
            "per_seed": list(self.per_seed),
            "mean": self.mean,
            "n": len(self.per_seed),
            "diverged": as_written(self.diverged),
        }


def seed_label(seed: object) -> str:
    """One spelling for a seed, since 3, 03 and 3.0 are the same one."""
    label = folded(str(seed))
    whole = re.fullmatch(r"\+?(-?\d{1,40})([.,]0*)?", label)
    return str(int(whole[1])) if whole else label


def listed(seeds: Sequence[str]) -> str:
    shown = ", ".join(map(plain, seeds[:10])) + (f" and {len(seeds) - 10} more" if len(seeds) > 10 else "")
    return f"{'seeds' if len(seeds) > 1 else 'seed'} {shown}"


def has_seeds(scores: object) -> bool:
    return isinstance(scores, Mapping) or hasattr(scores, "items")  # a pandas Series has its index


def arm_of(name: str, scores: Any) -> ArmScores:
    try:
        pairs = list(scores.items() if has_seeds(scores) else enumerate(scores))
    except TypeError:
        raise InputError(
            f"{name} must be a list of scores or a mapping from seeds, not {scores!r:.60}."
        ) from None
    by_seed: dict[str, float] = {}
    for seed, score in pairs:
        if (label := seed_label(seed)) in by_seed:
            raise InputError(f"Seed {plain(label)} is present twice in {name}. Each seed is one run.")
        by_seed[label] = _score(score, f"{name}, seed {plain(label)}")
    return ArmScores(name, tuple(by_seed), tuple(by_seed.values()))


def _score(score: Any, place: str) -> float:
    try:
        if isinstance(score, str | bytes) or getattr(score, "ndim", 0) != 0 or np.ma.is_masked(score):
            raise TypeError
        return float(score)
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"{place}: expected one number, not {score!r:.60}.") from None


def paired_by_seed(baseline: ArmScores, idea: ArmScores) -> ArmScores:
    """The idea's scores in the baseline's order of seeds."""
    absences = []
    for arm, other in ((baseline, idea), (idea, baseline)):
        own = set(arm.seeds)
        if absent := [seed for seed in other.seeds if seed not in own]:
            absences.append(f"{plain(arm.name)} has no score for {listed(absent)}")
    if absences:
        raise InputError(
            f"The arms cannot be paired: {'; '.join(absences)}. Add what is missing (NaN for a run that "
            "diverged), remove those seeds from both arms, or compare unpaired."
        )
    by_seed = dict(zip(idea.seeds, idea.per_seed, strict=True))
    return replace(idea, seeds=baseline.seeds, per_seed=tuple(by_seed[seed] for seed in baseline.seeds))


def with_diverged_imputed(
    arms: Sequence[ArmScores], higher_is_better: bool
) -> tuple[list[ArmScores], list[ResultWarning]]:
    """A run that ended in NaN or infinity, or is marked as diverged, takes the worst score of either arm."""
    for arm in arms:
        if not any(map(math.isfinite, arm.per_seed)):
            raise InputError(f"{plain(arm.name)} has no finite score, so there is nothing to compare.")
        if len(arm.seeds) > MAX_RUNS:
            raise InputError(f"{plain(arm.name)} has {len(arm.seeds):,} scores; the limit is {MAX_RUNS:,}.")
    worst = stand_in((score for arm in arms for score in arm.per_seed), higher_is_better)
    imputed, warnings = [], []
    for arm in arms:
        runs = list(zip(arm.seeds, arm.per_seed, strict=True))
        diverged = [seed for seed, score in runs if seed in arm.diverged or not math.isfinite(score)]
        scores = tuple(worst if seed in diverged else score for seed, score in runs)
        imputed.append(ArmScores(arm.name, arm.seeds, scores, tuple(diverged)))
        if diverged:
            message = (
                f"{plain(arm.name)} ended in NaN or infinity on {listed(diverged)}. The worst finite score, "
                f"{number(worst)}, stands in, so the effect sizes are imputed."
            )
            # The idea comes last. Unpaired arms may differ in their number of runs.
            shares = [len(each.diverged) / len(each.seeds) for each in imputed]
            warnings.append(ResultWarning("diverged", message, undermines_win=shares[-1] > shares[0]))
    return imputed, warnings
