"""`bench.run`: one experiment, from its arguments to its report."""

from collections.abc import Iterable

from bench.core.catalog import Named
from bench.core.idea import Idea
from bench.core.protocol import SEEDS, Protocol
from bench.core.sweep import Sweep
from bench.core.track import Track
from bench.experiment.backends.jax.collect import collect
from bench.experiment.backends.jax.context import context_for
from bench.experiment.backends.jax.request import Plan, make_plan
from bench.experiment.events import Callback, guarded
from bench.experiment.progress import ProgressLog
from bench.experiment.reporting import report_content
from bench.experiment.steps import run_protocol
from bench.report.reading import parse_report
from bench.report.report import Report


def run(
    idea: Idea | Named,
    track: Track | Named = "dynamics",
    *,
    baseline: Idea | Named | None = None,
    protocol: Protocol | Named = "fair",
    sweep: Sweep | Named = "default",
    seeds: int | Iterable[int] | str = SEEDS,
    judge: str = "score",
    target: float | str | None = None,
    match: str = "auto",
    ablate: bool | None = None,
    margin: float | None = None,
    effect: float | None = None,
    matmul: str = "highest",
    deterministic: bool = True,
    cache: bool = True,
    progress: bool | None = None,
    callback: Callback | None = None,
) -> Report:
    """Tunes an idea and a baseline, trains both on paired seeds, and judges the idea. Writes no report file.

    The first five take an object, a name, or a name with options: `{"name": "symplectic", "step": 0.2}`.

    Args:
        baseline: By default, the track's own.
        sweep: The search space, such as `{"lr": [1e-4, 1e-3], "idea": {"width": [32, 64]}}`.
        seeds: A count, a list, or "auto" to add seeds in rounds until the result is clear.
        judge: "score" compares test scores. "steps", "flops" and "time" compare the cost of first
            reaching `target`, and tuning then aims at that cost.
        target: A validation score, or by default "baseline": what the tuned baseline reaches.
        match: "auto" resizes the baseline where the winner costs over 10% more. "params", "flops",
            "time" and "all" do so whatever the result, and "none" never.
        ablate: Whether to run the idea's variant without its mechanism. By default, only if the idea wins.
        margin: The fraction of the baseline's score within which the arms count as equal (`neutral`).
        effect: The fraction of the baseline's score that `seeds_needed` is for; 0.1 unless given.
        matmul: The precision of products on a GPU or TPU: "highest" (float32), "high" or "default".
        deterministic: Whether a GPU must repeat its results exactly, which can cost time.
        cache: Whether to keep compiled code and trained lanes on disk, and use what is there.
        progress: Whether to show progress. By default it shows in a terminal or a notebook.
        callback: Is called on this thread with each `PhaseEvent`, `TrialEvent` and `ValidationEvent`, and
            last with a `VerdictEvent`. An error in it becomes a warning.

    Raises:
        InputError: An argument, a model or a signature is unusable.

    Example:
        >>> report = bench.run("mlp", "dynamics", baseline="mlp", protocol="quick", seeds=2)
        >>> report.practical_verdict
        'inconclusive'
    """
    plan = make_plan(
        idea,
        track,
        baseline=baseline,
        protocol=protocol,
        sweep=sweep,
        seeds=seeds,
        judge=judge,
        target=target,
        match=match,
        ablate=ablate,
        margin=margin,
        effect=effect,
        matmul=matmul,
        deterministic=deterministic,
        cache=cache,
    )
    return execute(plan, progress, callback=guarded(callback))


def execute(
    plan: Plan,
    progress: bool | None = None,
    drop: bool = False,
    callback: Callback | None = None,
    track: str | None = None,
) -> Report:
    """`track` is the track's name in events, where a suite has its own for it."""
    log = ProgressLog(progress, callback, track or plan.track.name)
    log.note(
        f"{plan.idea.name} against {plan.baseline.name} on {plan.track.name}, protocol {plan.protocol.name}"
    )
    with log.shown(), context_for(plan, log) as context:
        outcome = run_protocol(context, drop)
        archive = collect(context, outcome)
        content = report_content(context, outcome)
    record = parse_report(content)
    log.note(f"{record.comparison.verdict}: {record.verdict.practical}, {record.verdict.system}")
    code = {"idea": plan.idea, "baseline": plan.baseline, "track": plan.track}
    log.verdict(report := Report(content, "\n".join(log.lines) + "\n", _archive=archive, _code=code))
    return report
