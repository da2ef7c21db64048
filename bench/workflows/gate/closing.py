"""Closes a search with an ordinary experiment: the last incumbent against the first, on new seeds."""

import contextlib
from dataclasses import replace

from bench.core.errors import InputError
from bench.experiment.backends.interface import Invalid
from bench.experiment.plan import Plan
from bench.experiment.seeds import MOST_SEEDS
from bench.experiment.steps import compared, execute
from bench.report.report import Report, record_of
from bench.stats.sequential import FixedCount
from bench.workflows.gate.ledger import Closing, now
from bench.workflows.gate.workspace import Workspace, draw, inheriting, named

FIRST_SEEDS = range(2_000_000, 4_000_000)  # above the seeds of tries, and those of shared tuning


def closed(work: Workspace, progress: bool | None) -> tuple[Report, Closing]:
    """Runs the closing experiment, and records it in the ledger.

    Asking again gives the same seeds, so nobody can redraw them until the search looks good.
    """
    ledger = work.folder.ledger
    if not ledger.incumbent.made_by:
        raise InputError("Nothing has been kept, so the last incumbent is the first, and the gain is 0.")
    others = [each for each in ledger.closings if each.incumbent != ledger.place]
    earlier = next((each for each in ledger.closings if each.incumbent == ledger.place), None)
    closing = earlier or Closing(incumbent=ledger.place, first_seed=draw.choice(FIRST_SEEDS), date=now())
    work.folder.write(ledger.replace(closings=[*others, closing]))
    with work.planned(work.trees(ledger.first, ledger.version), work.timeout, is_ordinary=True) as plan:
        plan = named(plan, "first incumbent", work.rules.options.get("name") or "last incumbent")
        # Consecutive seeds, so that on fixed data each fold is tested.
        plan = replace(plan, seed_source=range(closing.first_seed, closing.first_seed + MOST_SEEDS))
        record = record_of(report := execute(plan, progress))
        is_tuned = any(len(arm.sweep) > record.n_seeds for arm in (record.baseline, record.idea))
        untuned = _untuned_change(work, plan, record.n_seeds) if is_tuned else None
    change, is_gain = record.comparison.delta_mean, ((untuned or 0) > 0) == record.higher_is_better
    closing = closing.replace(
        metric=record.metric,
        verdict=record.verdict.practical,
        doubts=[doubt.message for doubt in record.doubts],
        seeds=record.n_seeds,
        change=change,
        interval=record.comparison.ci95,
        level=record.comparison.level,
        untuned_change=untuned,
        surviving=max(change / untuned, 0.0) if untuned and is_gain and change is not None else None,
    )
    work.folder.write(ledger.replace(closings=[*others, closing]))
    return report, closing


def _untuned_change(work: Workspace, plan: Plan, seeds: int) -> float | None:
    """The change on the same seeds, with the first and last incumbent at their settings from the search."""
    first, *_, last = work.folder.ledger.incumbents
    plan = replace(inheriting(plan, first.setting, last.setting), stopping=FixedCount(seeds))
    with contextlib.suppress(Invalid), work.opened(plan) as (session, specs):
        return compared(session, *specs)[2].comparison.delta_mean
    return None
