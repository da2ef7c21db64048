"""Each ablation's share of a win's gain, computed from a report's differences and put into words."""

import functools
import operator

from bench.core.record import Interval
from bench.core.text import number, p_text, settings
from bench.core.verdict import BETTER
from bench.report.arms import AblationRecord
from bench.report.document.blocks import Table
from bench.report.record import RunRecord
from bench.stats.shares import share_of

INTERACTION, ALL_OFF = "their interaction", "all off"


def with_shares(record: RunRecord) -> RunRecord:
    """The record with each ablation's share of the gain. Only a win has a gain to share."""
    gained = record.differences(record.baseline, record.comparison)
    lost = {role: record.differences(arm, arm.comparison) for role, arm in record.ablations.items()}
    seeds = {len(each.per_seed) for each in (gained, *lost.values())}
    if record.comparison.verdict != BETTER or len(seeds) > 1:
        return record

    def shared(role: str, arm: AblationRecord) -> AblationRecord:
        if arm.never_trained:  # its scores are stand-ins
            return arm
        share, interval = share_of(lost[role], gained)
        arm = arm.replace(share=share, share_ci95=interval)
        if (
            role != "ablation"
            or len(record.components) < 2
            or any(each.never_trained for each in record.components.values())
        ):
            return arm
        rest = functools.reduce(
            operator.sub, (lost[f"component_{name}"] for name in record.components), lost[role]
        )
        interaction, interval = share_of(rest, gained)
        return arm.replace(interaction=interaction, interaction_ci95=interval)

    return record.with_controls({role: shared(role, arm) for role, arm in record.ablations.items()})


def shares_of(record: RunRecord) -> list[tuple[str, float, Interval | None]]:
    """Each component's share, their interaction, and the sum of those, which is the share of all."""
    whole = record.ablation
    if not record.components or whole is None:
        return []
    rows = [(name, arm.share, arm.share_ci95) for name, arm in record.components.items()]
    if len(rows) > 1:
        rows += [(INTERACTION, whole.interaction, whole.interaction_ci95)]
        rows += [(ALL_OFF, whole.share, whole.share_ci95)]
    return [(name, share, interval) for name, share, interval in rows if share is not None]


def components_table(record: RunRecord) -> Table | None:
    if not record.components:
        return None
    shares = {name: share_text(share, interval) for name, share, interval in shares_of(record)}
    rows = [
        ["component", "switched off by", record.metric, "share of the gain [95% interval]", "p after Holm"]
    ]
    rows += [
        [name, settings(arm.off), number(arm.mean), shares.get(name, "n/a"), p_text(arm.comparison.p_holm)]
        for name, arm in record.components.items()
    ]
    if record.ablation and ALL_OFF in shares:
        rows.append([INTERACTION, "", "", shares.get(INTERACTION, "n/a"), ""])
        rows.append([ALL_OFF, "", number(record.ablation.mean), shares[ALL_OFF], ""])
    return Table(rows)


def share_text(share: float | None, interval: Interval | None) -> str:
    """A share as `83% [61%, 104%]`; empty where there is none."""
    ends = f" [{', '.join(map(whole_percent, interval))}]" if interval else ""
    return "" if share is None else whole_percent(share) + ends


def whole_percent(fraction: float) -> str:
    return f"{round(100 * fraction):,}%"
