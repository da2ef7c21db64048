"""What the tuned baselines score on the token tracks, how long they take, and three known results.

    python studies/token_tracks.py [TRACK ...] [--text FILE]
    python studies/token_tracks.py [TRACK ...] --hard

Each model is tuned alone, under the default protocol, at size=small and without the cache, so its time
includes compiling. `--hard` sets three strong models side by side on the suite `hard`, with less tuning.
Results are appended to a file as they come, and a second call goes on from there; delete the file after
changing the kit.
"""

import argparse
import json
import time
from pathlib import Path
from typing import Any

import numpy as np

from bench.experiment.arm import Arm
from bench.experiment.backends.jax.arm import prepare_arm
from bench.experiment.backends.jax.context import context_for
from bench.experiment.backends.jax.references import References
from bench.experiment.backends.jax.request import make_plan
from bench.experiment.backends.jax.session import JaxSession
from bench.experiment.progress import ProgressLog
from bench.experiment.trials import tested
from bench.stats.paired import compare_paired
from bench.training.devices.placement import ask_for_one_device_per_core
from bench.workflows.suite.members import members

TRACKS = (
    "recall",
    "noisy_recall",
    "fuzzy_recall",
    "selective_copy",
    "compression",
    "memorization",
    "mqar",
    "parity",
    "text",
)
# The model that the literature expects to lose to each track's default baseline.
EXPECTED_LOSERS = {"mqar": "gated_conv", "parity": "transformer_tiny", "recall": "mlp"}
STRONG = ("rnn_small", "transformer_tiny", {"name": "gated_deltanet", "negative": True})
FOUR_RATES = {
    "protocol": {"name": "four_rates", "trials": 4, "tuning_seeds": 2, "finalists": 1},
    "sweep": {"lr": [0.003, 0.006, 0.012, 0.024]},
}

Row = dict[str, Any]


def tuned(track: dict[str, str], model: Any, **options: Any) -> Row:
    """`model` None is the track's default baseline."""
    plan = make_plan("mlp", track, baseline=model, cache=False, **options)  # the idea is never trained
    wall, cpu = time.perf_counter(), time.process_time()
    with context_for(plan, ProgressLog(None)) as context:
        spec = prepare_arm(context, "baseline", plan.baseline)
        (arm,) = tested(JaxSession(context), [Arm(spec)], plan.seeds)
        times = {"wall_s": time.perf_counter() - wall, "cpu_s": time.process_time() - cpu}
        references = References(context.data, context.runtime).scores(plan.seeds)
    return {
        "model": plan.baseline.name,
        "scores": list(arm.scores),
        "references": references,
        "setting": dict(arm.setting),
        "trials": [[dict(trial.setting), trial.mean] for trial in arm.choice.trials],
        "last_loss": float(np.mean([lane.diagnostics[-20:, 0] for lane in arm.lanes])),
        **times,
    }


def recorded(log: Path, track: dict[str, str], model: Any = None, **options: Any) -> Row:
    asked = [track, model, *options.values()]
    for line in log.read_text().splitlines() if log.exists() else []:
        if (row := json.loads(line))["asked"] == asked:
            return row
    row = {"asked": asked, **tuned(track, model, **options)}
    log.parent.mkdir(parents=True, exist_ok=True)
    with log.open("a") as file:
        file.write(json.dumps(row) + "\n")
    return row


def spread(scores: list[float]) -> str:
    return f"{np.mean(scores):.3f} ({min(scores):.2f} to {max(scores):.2f})"


def references_of(row: Row) -> str:
    return ", ".join(f"{name} {np.mean(scores):.3f}" for name, scores in row["references"].items())


def baselines(log: Path, tracks: list[dict[str, str]]) -> None:
    print("| Track | Baseline | Score (range) | References | CPU s | Wall s |\n|---|---|---|---|---|---|")
    for track in tracks:
        row = recorded(log, track)
        print(
            f"| `{track['name']}` | `{row['model']}` | {spread(row['scores'])} | {references_of(row)} "
            f"| {row['cpu_s']:.0f} | {row['wall_s']:.0f} |",
            flush=True,
        )


def known_results(log: Path, tracks: list[dict[str, str]]) -> None:
    print(
        "\n| Track | Compared with | Its score (range) | Baseline ahead on | Exact p |\n|---|---|---|---|---|"
    )
    for track in tracks:
        if track["name"] in EXPECTED_LOSERS:
            other, baseline = recorded(log, track, EXPECTED_LOSERS[track["name"]]), recorded(log, track)
            comparison = compare_paired(other["scores"], baseline["scores"], higher_is_better=True)
            print(
                f"| `{track['name']}` | `{other['model']}` | {spread(other['scores'])} "
                f"| {comparison.idea_wins} of {comparison.n_pairs} seeds | {comparison.p_value:.4f} |",
                flush=True,
            )


def strong_models(log: Path, names: list[str]) -> None:
    print("| Track | GRU | Transformer | Gated DeltaNet | References |\n|---|---|---|---|---|")
    for name, track in members("hard").items():
        if name in (names or [name]):
            rows = [recorded(log, track, model, **FOUR_RATES) for model in STRONG]
            scores = " | ".join(spread(row["scores"]) for row in rows)
            print(f"| `{name}` | {scores} | {references_of(rows[0])} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("tracks", nargs="*", help="all by default; text needs --text")
    parser.add_argument("--text", help="the file for the text track")
    parser.add_argument("--log", type=Path, default=Path("runs/token_tracks.jsonl"))
    parser.add_argument("--hard", action="store_true")
    given = parser.parse_args()
    if unknown := set(given.tracks) - set(members("hard") if given.hard else TRACKS):
        parser.error(f"unknown track: {', '.join(sorted(unknown))}")
    if "text" in given.tracks and not given.text:
        parser.error("the text track needs --text FILE")
    names = given.tracks or [name for name in TRACKS if name != "text" or given.text]
    tracks = [{"name": name, **({"path": given.text} if name == "text" else {})} for name in names]
    ask_for_one_device_per_core()
    if given.hard:
        strong_models(given.log, given.tracks)
    else:
        baselines(given.log, tracks)
        known_results(given.log, tracks)


if __name__ == "__main__":
    main()
