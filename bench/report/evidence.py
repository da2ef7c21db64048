"""A comparison's test in words: on how many seeds the idea is ahead, and p."""

from bench.core.text import counted, p_text
from bench.core.verdict import BETTER, WORSE
from bench.stats.comparison import ALPHA, Comparison


def evidence(comparison: Comparison) -> str:
    kind = {True: "exact ", False: "sampled ", None: ""}[None if comparison.examples else comparison.p_exact]
    result = "p unknown" if comparison.p_value is None else f"{kind}p = {p_text(comparison.p_value)}"
    result += " over the seeds and the test examples" * bool(comparison.examples)
    if comparison.threshold != ALPHA:
        result += f" against a threshold of {comparison.threshold:g}"
    if comparison.p_holm not in (None, comparison.p_value):
        result += f" ({p_text(comparison.p_holm)} after Holm's correction)"
    return f"{_tally(comparison)}, {result}"


def _tally(comparison: Comparison) -> str:
    wins, diffs = comparison.idea_wins, comparison.diffs
    if wins is None:
        on_average = {BETTER: "better on average", WORSE: "worse on average"}
        return on_average.get(comparison.verdict, "not clearly different")
    ties = diffs.count(0)
    seeds = f"of {counted(comparison.n_pairs or len(diffs), 'seed')}" + (f" ({ties} tied)" if ties else "")
    if comparison.verdict == WORSE and diffs:
        return f"worse on {len(diffs) - ties - wins} {seeds}"
    return f"better on {wins} {seeds}"
