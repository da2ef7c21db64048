"""A report as a table for a paper, with a caption that states its method."""

from collections.abc import Iterator

from bench.core.text import number, p_text, signed
from bench.core.warning import codes_of
from bench.report import summary
from bench.report.document.blocks import Document, Table
from bench.report.record import RunRecord
from bench.report.shares import INTERACTION, share_text
from bench.stats.comparison import ALPHA, Comparison

_IN_THE_TABLE = ("How much", "How sure", "Same recipe", "Equal cost", "Ablation")  # rows of the summary


def paper_table(record: RunRecord) -> Document:
    """A table with the idea first, then each arm that it was compared with, then the references."""
    metric = summary.metric_with_arrow(record.metric, record.higher_is_better)
    metric = metric if summary.scored(record) == record.metric else f"Test {metric}"
    unit, work = summary.work(record)
    rows = [["Model", metric, f"Difference [{record.comparison.level} CI]", "p", "Params", unit]]
    for arm, met in [(record.idea, None), *record.comparisons]:
        test = [difference(met), p_text(met.p_holm or met.p_value)] if met else ["", ""]
        rows.append([arm.name, summary.score(arm), *test, summary.parameters(arm), work(arm)])
    references = {} if record.judge else record.references  # they have no cost to a target
    rows += [[f"{name} (reference)", number(mean), "", "", "", ""] for name, mean in references.items()]
    if shares := _shares(record):
        cells = ["Share of gain [95% CI]", *(shares.get(row[0], "") for row in rows[1:])]
        rows = [[*row[:4], cell, *row[4:]] for row, cell in zip(rows, cells, strict=True)]
        if INTERACTION in shares:
            rows.insert(2 + len(record.comparisons), ["Interaction", "", "", "", shares[INTERACTION], "", ""])
    return Document("", [Table(rows, " ".join(_caption(record)))])


def _shares(record: RunRecord) -> dict[str, str]:
    """Each ablation's share of the gain, by the name of its row."""
    arms = [arm for arm in record.ablations.values() if arm.share is not None]
    shares = {
        arm.name: share_text(arm.share, arm.share_ci95) for arm in arms if arm.name != record.baseline.name
    }
    if (whole := record.ablation) and whole.interaction is not None:
        shares[INTERACTION] = share_text(whole.interaction, whole.interaction_ci95)
    return shares


def difference(comparison: Comparison) -> str:
    ends = f" [{', '.join(map(signed, comparison.ci95))}]" if comparison.ci95 else ""
    return signed(comparison.delta_mean) + ends


def _caption(record: RunRecord) -> Iterator[str]:
    tests = [met for _, met in record.comparisons]
    kind = "exact " if all(met.p_exact and not met.examples for met in tests) else ""
    source = f"its interval and p are from the {kind}two-sided sign-flip test"
    source += ", widened by a jackknife over the test examples" * bool(record.comparison.examples)
    if record.is_version_1:
        source = "p is taken from the version 1 report"
    yield f"{record.title}: mean ± sample standard deviation over {summary.paired_seeds(record)}."
    yield from summary.method(record)
    yield f"The difference is {record.idea.name} minus the row's model; {source}."
    if len(tests) > 1:
        yield f"p has Holm's correction {summary.families(record)}; the intervals do not."
    if _shares(record):
        yield "A share is the part of the idea's gain over the baseline that the row's variant loses."
    if INTERACTION in _shares(record):
        yield "The interaction is the share of all components together, less the sum of their own."
    if (threshold := record.comparison.threshold) != ALPHA:
        yield f"Seeds were added in rounds, so the threshold for the baseline's p is {threshold:g}."
    for arm in record.arms.values():
        if arm.diverged:
            yield f"{arm.name} diverged on {len(arm.diverged)} of them, which count with the worst score."
    yield from (
        f"{row.label}: {row.text}" for row in summary.findings(record) if row.label not in _IN_THE_TABLE
    )
    if record.protocol.smoke:
        yield "This is a smoke run, too short to support a claim."
    if record.warnings:
        yield f"Warnings: {', '.join(codes_of(record.warnings))}."
