"""The statistics of a confirmation: which ideas, on how many seeds, and which of them pass."""

import hashlib
import itertools
import math
from collections.abc import Container, Sequence
from dataclasses import dataclass

from bench.core.record import canonical
from bench.core.warning import ResultWarning
from bench.report.record import RunRecord
from bench.stats.comparison import ALPHA
from bench.stats.power import t_detectable
from bench.workflows.confirm.record import CONFIRMED, DOUBTED, UNCONFIRMED
from bench.workflows.correction import Corrected, control_comparisons, corrected
from bench.workflows.saved_runs import SavedRun, conditions_of, idea_of

PLACES = 10  # on a shortlist, unless the user says otherwise
# In standard deviations of the paired differences. It is stated beforehand, because the effects
# that put ideas on a shortlist are too large: they were picked for being so.
EFFECT = 0.75
FEWEST_SEEDS, SEEDS_AT_A_TIME = 16, 8
# Blocks of seeds, above those that people choose and those kept for tuning.
FIRST_SEED, BLOCKS, BLOCK = 2_000_000, 200_000, 10_000


@dataclass(frozen=True)
class Decision:
    outcome: str  # CONFIRMED, DOUBTED or UNCONFIRMED
    p_holm: float
    doubts: list[ResultWarning]


def shortlist(runs: Sequence[SavedRun], top: int | None = None) -> list[SavedRun]:
    """The `top` ideas that lead their baseline furthest, from each group of comparable runs.

    The mean lead ranks them, not p: ideas share their baseline's luck, which then cancels.
    """
    groups: dict[tuple[str, str, str], dict[str, SavedRun]] = {}
    # An idea that was run twice under the same conditions counts once, with its most seeds.
    for run in sorted(runs, key=lambda run: -len(run.record.seeds)):
        conditions = run.record.track, run.record.baseline.name, canonical(conditions_of(run.record))
        groups.setdefault(conditions, {}).setdefault(canonical(idea_of(run.record)), run)
    ahead = [[run for run in groups[key].values() if _lead(run) > 0] for key in sorted(groups)]
    top = top or math.ceil(PLACES / max(sum(map(bool, ahead)), 1))
    return [run for group in ahead for run in sorted(group, key=_lead, reverse=True)[:top]]


def seed_count(candidates: int) -> int:
    """The number of seeds that detects `EFFECT` with 80% power at the strictest of Holm's thresholds."""
    counts = itertools.count(FEWEST_SEEDS, SEEDS_AT_A_TIME)
    return next(n for n in counts if t_detectable(n - 1, ALPHA / candidates) / math.sqrt(n) <= EFFECT)


def fresh_seeds(experiments: Sequence[str], count: int, used: Container[object]) -> list[int]:
    """Unused seeds, from a block that the fingerprints of the shortlist's experiments determine.

    So an idea that is edited and screened again, in any folder, does not meet the seeds that it was
    edited to pass, and deleting a confirmation does not draw new ones.
    """
    block = int(hashlib.sha256(canonical(sorted(experiments)).encode()).hexdigest(), 16) % BLOCKS
    unused = (seed for seed in itertools.count(FIRST_SEED + block * BLOCK) if seed not in used)
    return list(itertools.islice(unused, count))


def decide(runs: Sequence[RunRecord | None], screened: int = 0) -> list[Decision]:
    """Each candidate's outcome, corrected over the shortlist. One without a report counts as a loss."""
    verdicts = corrected(runs, wins_only=True)
    others = [_reused_examples(run, screened) if run and screened > len(runs) else [] for run in runs]
    return list(map(_decision, verdicts, others))


def _reused_examples(run: RunRecord, screened: int) -> list[ResultWarning]:
    """Doubts a win whose p over the test examples, which new seeds reuse, fails a screen-wide correction."""
    luck = run.comparison.examples
    if luck is None or (p_value := min(1.0, screened * (luck.p_examples or 0))) <= ALPHA:
        return []
    message = (
        f"The screen chose among {screened} runs on these same test examples. Corrected for that, p over the "
        f"examples is {p_value:.2g}. Confirm it on new data."
    )
    return [ResultWarning("reused_examples", message)]


def _decision(verdict: Corrected, further: Sequence[ResultWarning]) -> Decision:
    p_holm, doubts = 1.0 if verdict.p_holm is None else verdict.p_holm, [*verdict.doubts, *further]
    if verdict.practical != "helps":
        return Decision(UNCONFIRMED, p_holm, [])
    return Decision(DOUBTED if doubts else CONFIRMED, p_holm, doubts)


def _lead(run: SavedRun) -> float:
    """The idea's lead over the baseline's strongest form, so that size or a recipe alone wins no place."""
    return min(map(run.record.lead, [run.record.comparison, *control_comparisons(run.record).values()]))
