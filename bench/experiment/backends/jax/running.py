"""`bench.run`: one experiment, from its arguments to its report."""

from collections.abc import Iterable

from bench.core.catalog import Named
from bench.core.idea import Idea
from bench.core.protocol import SEEDS, Protocol
from bench.core.sweep import Sweep
from bench.core.track import Track
from bench.experiment.backends.jax.request import make_plan
from bench.experiment.events import Callback, guarded
from bench.experiment.steps import execute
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

    `idea`, `track`, `baseline`, `protocol` and `sweep` each take an object, a name, or a name with options:
    `{"name": "symplectic", "step": 0.2}`.

    Args:
        idea: The idea to test.
        track: The task, with its data and metric.
        baseline: What the idea is compared with. By default the track's own baseline, or the built-in
            model that the idea swaps a part into.
        protocol: How both arms are tuned and trained, such as "fair", "fast" or "quick".
        sweep: The search space, such as `{"lr": [1e-4, 1e-3], "idea": {"width": [32, 64]}}`.
        seeds: A count, a list, or "auto" to add seeds in rounds until the result is clear.
        judge: "score" compares test scores. "steps", "flops" and "time" compare the cost of first
            reaching `target`, and tuning then aims at that cost.
        target: A validation score, or by default "baseline": what the tuned baseline reaches.
        match: "auto" resizes the baseline where the winner costs over 10% more. "params", "flops",
            "time" and "all" do so whatever the result, and "none" never.
        ablate: Whether to run the idea without its mechanism, and without each component.
            By default, only if the idea wins.
        margin: The fraction of the baseline's score within which the arms count as equal (`neutral`).
        effect: The fraction of the baseline's score that `seeds_needed` is for; 0.1 unless given.
        matmul: The precision of products on a GPU or TPU: "highest" (float32), "high" or "default".
        deterministic: Whether a GPU must repeat its results exactly, which can cost time.
        cache: Whether to keep compiled code and trained runs on disk, and use what is there.
        progress: Whether to show progress. By default it shows in a terminal or a notebook.
        callback: A function called on this thread with each `PhaseEvent`, `TrialEvent` and
            `ValidationEvent`, and last with a `VerdictEvent`. An error in it becomes a warning.

    Raises:
        InputError: An argument, a model or a signature is unusable.

    Examples:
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
