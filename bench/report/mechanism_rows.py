"""The summary's rows on the claimed mechanism and its ablations."""

from dataclasses import replace

from bench.core.text import number, settings
from bench.core.verdict import BETTER
from bench.core.warning import ABOUT_THE_CAUSE, against_the_win
from bench.report.arms import AblationRecord
from bench.report.document.blocks import Row
from bench.report.evidence import evidence
from bench.report.record import RunRecord
from bench.report.shares import whole_percent

EXPLAINS = "Explains the win"


def mechanism_state(record: RunRecord) -> str:
    """What was found about the mechanism, in a few words; empty where none was claimed."""
    mechanism = record.mechanism_signature
    if mechanism.confirmed:
        has_cause = record.decisive_ablation and against_the_win(record.warnings) == record.warnings
        return EXPLAINS if has_cause and record.verdict.system == "worked" else "Present"
    claimed = mechanism.prediction or any(check.confirmed is not None for check in mechanism.checks)
    failed_in_version_1 = record.is_version_1 and "confirmed" in mechanism.model_fields_set
    return "Not confirmed" if claimed or failed_in_version_1 else ""


def mechanism_tiles(record: RunRecord) -> list[tuple[str, str]]:
    state, (_, arm) = mechanism_state(record), record.decisive_ablation or ("", None)
    if state == EXPLAINS and arm and arm.share is not None:
        return [(whole_percent(arm.share), "of the gain is due to the mechanism")]
    return [(state, "mechanism")] if state else []


def mechanism_rows(record: RunRecord) -> list[Row]:
    mechanism, state = record.mechanism_signature, mechanism_state(record)
    caveats = [each for each in record.warnings if each.code in ABOUT_THE_CAUSE]
    rows = [Row("Mechanism", f"{each.message} [{each.code}]", "warn") for each in caveats]
    if not state:
        return [replace(row, label="Ablation") for row in rows]
    if state == "Present" and record.comparison.verdict == BETTER:
        state += ", but not shown to explain the win"
    elif mechanism.prediction and not mechanism.checks and not record.is_version_1:
        state += ", as no signature was measured"
    claim = f" The claim: {mechanism.prediction}" if mechanism.prediction else ""
    return [Row("Mechanism", f"{state}.{claim}"), *rows]


def ablation_rows(record: RunRecord) -> list[Row]:
    def outcome(arm: AblationRecord) -> str:
        if arm.never_trained:
            return "it diverges on every seed."
        ends = f" (95% interval {' to '.join(map(whole_percent, arm.share_ci95))})" if arm.share_ci95 else ""
        share = "" if arm.share is None else f", and {whole_percent(arm.share)} of the gain is lost{ends}"
        return f"its {record.metric} is {number(arm.mean)}{share}. The idea is {evidence(arm.comparison)}."

    rows = []
    if (whole := record.ablation) and whole.name == record.baseline.name:
        changed = "".join(f"{name} ({value})" for name, value in whole.off.items())
        text = (
            f"The baseline is the idea with another {changed}, so the gain is due to that change as a whole."
        )
        rows.append(Row("Ablation", text))
    elif whole:
        changed = f"With {settings(whole.off)}" if whole.off else "Without the mechanism"
        rows.append(Row("Ablation", f"{changed}, {outcome(whole)}"))
    if least := record.controls.mechanism:
        rows.append(
            Row("Ablation", f"A signature fails with {settings(least.off)} alone. Then {outcome(least)}")
        )
    if rest := record.controls.rest:
        rows.append(Row("Ablation", f"With the baseline's {settings(rest.off)}, {outcome(rest)}"))
    return rows
