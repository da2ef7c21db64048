"""The statistics of a confirmation: which ideas, on how many seeds, and who passes."""

import hashlib
import itertools
import math
from collections.abc import Container, Sequence
from dataclasses import dataclass
from pathlib import PureWindowsPath

from bench.core.record import Json
from bench.core.verdict import BETTER, NO_DIFFERENCE
from bench.core.warning import ResultWarning
from bench.report.fields import number_at, object_at
from bench.report.view import View
from bench.stats.contrast import ALPHA
from bench.stats.holm import holm
from bench.stats.power import t_detectable
from bench.workflows.board.collect import Run
from bench.workflows.board.grouping import Conditions, canonical, comparable

PLACES = 10  # on a shortlist, unless the user says otherwise
# In standard deviations of the paired differences. It is stated beforehand, because the effects
# that put ideas on a shortlist are too large: they were picked for being so.
EFFECT = 0.75
FEWEST_SEEDS, SEEDS_AT_A_TIME = 16, 8
# Blocks of seeds, above those that people choose and those kept for tuning.
FIRST_SEED, BLOCKS, BLOCK = 2_000_000, 200_000, 10_000

CONFIRMED, DOUBTED, UNCONFIRMED = "confirmed", "doubted", "unconfirmed"


@dataclass(frozen=True)
class Decision:
    outcome: str  # CONFIRMED, DOUBTED or UNCONFIRMED
    p_holm: float
    doubts: tuple[ResultWarning, ...]


def shortlist(runs: Sequence[Run], top: int | None = None) -> list[Run]:
    """The `top` ideas that lead their baseline furthest, from each group of comparable runs.

    The mean lead ranks them, not p: ideas share their baseline's luck, which then cancels.
    """
    groups: dict[Conditions, dict[str, Run]] = {}
    # An idea that was run twice under the same conditions counts once, with its most seeds.
    for run in sorted(runs, key=lambda run: -len(View(run.content).seeds)):
        groups.setdefault(comparable(run.content), {}).setdefault(_idea_of(View(run.content)), run)
    ahead = [[run for run in groups[key].values() if _lead(run) > 0] for key in sorted(groups)]
    top = top or math.ceil(PLACES / max(sum(map(bool, ahead)), 1))
    return [run for group in ahead for run in sorted(group, key=_lead, reverse=True)[:top]]


def seed_count(candidates: int) -> int:
    """Enough to find `EFFECT` 80% of the time at the strictest of Holm's thresholds."""
    counts = itertools.count(FEWEST_SEEDS, SEEDS_AT_A_TIME)
    return next(n for n in counts if t_detectable(n - 1, ALPHA / candidates) / math.sqrt(n) <= EFFECT)


def fresh_seeds(experiments: Sequence[str], count: int, used: Container[object]) -> tuple[int, ...]:
    """From a block that the shortlist's experiments decide.

    So an idea that is edited and screened again, in any folder, does not meet the seeds that it was
    edited to pass, and deleting a confirmation does not draw new ones.
    """
    block = int(hashlib.sha256(canonical(sorted(experiments)).encode()).hexdigest(), 16) % BLOCKS
    unused = (seed for seed in itertools.count(FIRST_SEED + block * BLOCK) if seed not in used)
    return tuple(itertools.islice(unused, count))


def decide(reports: Sequence[Json | None]) -> list[Decision]:
    """Corrects over the whole shortlist. A candidate without a report stays in it, as one that lost."""
    views = [View(content or {"comparison": {}}) for content in reports]
    p_values = [[_p_of_a_win(view, comparison) for comparison in _comparisons(view)] for view in views]
    # To beat the baseline and each resized one is a single claim, whose p is the largest of theirs.
    against_baseline, against_all = holm([each[0] for each in p_values]), holm(list(map(max, p_values)))
    return list(map(_decision, views, against_baseline, against_all))


def _decision(view: View, against_baseline: float, against_all: float) -> Decision:
    if against_baseline > ALPHA:
        return Decision(UNCONFIRMED, against_baseline, ())
    doubts = [ResultWarning(str(doubt.get("code")), str(doubt.get("message"))) for doubt in view.doubts]
    if against_all > ALPHA and not any(doubt.code == "cost_mismatch" for doubt in doubts):
        message = f"With the baselines of equal cost counted in, p is {against_all:.2g} after the correction."
        doubts.append(ResultWarning("cost_mismatch", message))
    return Decision(DOUBTED if doubts else CONFIRMED, against_baseline, tuple(doubts))


def _p_of_a_win(view: View, comparison: Json) -> float:
    p_value, verdict = number_at(comparison, "p_value"), comparison.get("verdict")
    if p_value is None or view.lead(comparison) <= 0:
        return 1.0
    # A small p without the verdict means that an arm never trained.
    return p_value if verdict == BETTER or (verdict == NO_DIFFERENCE and p_value > ALPHA) else 1.0


def _lead(run: Run) -> float:
    """Over the best of the baseline and its resized copies, so that size alone wins no place."""
    view = View(run.content)
    return min(map(view.lead, _comparisons(view)))


def _comparisons(view: View) -> list[Json]:
    return [view.comparison, *(object_at(arm, "comparison") for arm in view.matched.values())]


def _idea_of(view: View) -> str:
    config = object_at(view.provenance, "config")
    entry = object_at(config, "idea")
    options = {**entry, "name": PureWindowsPath(str(entry.get("name"))).name}  # its folder may have moved
    hashes = [object_at(view.provenance, key).get("idea") for key in ("file_hashes", "object_hashes")]
    code = view.idea["name"], view.provenance.get("idea_source_hash"), *hashes
    return canonical([options, object_at(config, "sweep").get("idea"), code])
