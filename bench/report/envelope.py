"""`verdict.json`: version 1's envelope, computed from the report."""

from collections.abc import Sequence

from bench.core.record import Json
from bench.report.fields import number_at
from bench.report.render import words
from bench.report.view import View


def envelope_of(view: View, files: Sequence[str]) -> Json:
    return {
        "worked": view.system_verdict == "worked",
        "confidence": confidence(view),
        "verdict": " ".join(words.verdict_sentences(view)),
        "metrics": {
            "baseline": words.arm_sentence(view, view.baseline),
            "idea": words.arm_sentence(view, view.idea),
            "paired_delta": view.comparison.get("delta_mean"),
            "permutation_p_value": view.comparison.get("p_value"),
        },
        "how_to_run": words.how_to_run(view),
        "files": list(files),
        "limitations": " ".join(
            [*(str(warning.get("message")) for warning in view.warnings), *words.limits(view)]
        ),
        "bench_report": view.content,
        "system_verdict": view.system_verdict,
        "practical_verdict": view.practical_verdict,
        "mechanism_ok": int(view.mechanism.get("confirmed") is True),
        "system_judged": True,
    }


def confidence(view: View) -> int:
    """How far to trust the practical verdict, from 0 to 10. It is a rule of thumb, not a probability."""
    if view.practical_verdict == "invalid":
        return 10
    p_value = number_at(view.comparison, "p_value")
    significant = 10 if p_value is not None and p_value <= 0.01 else 8
    start = {"inconclusive": 4, "neutral": 8}.get(view.practical_verdict, significant)
    kinds_of_warning = {str(warning.get("code")) for warning in view.warnings}
    return max(0, start - len(kinds_of_warning) - len(view.doubts))
