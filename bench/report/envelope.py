"""`verdict.json`: the wrapper around a report that version 1 defined, computed from the report."""

from collections.abc import Sequence

from bench.core.record import Json, Number, Record
from bench.core.warning import against_the_win, codes_of
from bench.report import summary
from bench.report.arms import ArmRecord
from bench.report.record import RunRecord


class Metrics(Record):
    baseline: str = ""
    idea: str = ""
    paired_delta: Number = None
    permutation_p_value: Number = None


class Envelope(Record):
    worked: bool | None = None
    confidence: int | None = None
    verdict: str = ""
    metrics: Metrics = Metrics()
    how_to_run: str = ""
    files: list[str] = []
    limitations: str = ""
    bench_report: Json | None = None
    system_verdict: str = ""
    practical_verdict: str = ""
    mechanism_ok: int | None = None
    system_judged: bool = True


def envelope_of(record: RunRecord, content: Json, files: Sequence[str]) -> Envelope:
    """The envelope around a report. `content` is the report as its own file has it."""
    doubts = against_the_win(record.doubts)
    rows = list(dict.fromkeys([*summary.findings(record), *summary.warning_rows(doubts, doubts)]))
    warnings = [warning.message for warning in record.warnings]
    return Envelope(
        worked=record.verdict.system == "worked",
        confidence=_confidence(record),
        verdict=" ".join([summary.headline(record), *(f"{row.label}: {row.text}" for row in rows)]),
        metrics=Metrics(
            baseline=_arm_sentence(record, record.baseline),
            idea=_arm_sentence(record, record.idea),
            paired_delta=record.comparison.delta_mean,
            permutation_p_value=record.comparison.p_value,
        ),
        how_to_run=summary.how_to_run(record),
        files=list(files),
        limitations=" ".join([*warnings, *summary.method(record), *summary.limits(record)]),
        bench_report=content,
        system_verdict=record.verdict.system,
        practical_verdict=record.verdict.practical,
        mechanism_ok=int(record.mechanism_signature.confirmed),
    )


def _confidence(record: RunRecord) -> int:
    """How far to trust the practical verdict, from 0 to 10. It is a rule of thumb, not a probability."""
    if record.is_invalid:
        return 10
    p_value = record.comparison.p_value
    significant = 10 if p_value is not None and p_value <= 0.01 else 8
    start = {"inconclusive": 4, "neutral": 8}.get(record.verdict.practical, significant)
    return max(0, start - len(codes_of(record.warnings)) - len(record.doubts))


def _arm_sentence(record: RunRecord, arm: ArmRecord) -> str:
    if arm.mean is None:
        return f"{arm.name}: not scored."
    score, setting = summary.score(arm), summary.setting(arm)
    metric = record.metric if record.judge else f"test {record.metric}"
    return f"{arm.name}: {metric} {score} at {setting}; {summary.parameters(arm)} parameters."
