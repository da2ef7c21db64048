"""The figures of docs/script.md: false verdicts on toy programs, and the kit's own time for each run."""

import argparse
import math
import os
import random
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from scipy import stats

import bench

USUAL_RATE = 0.003
# The idea's best rate in each case. The baseline's is the usual one, and their best losses are equal.
CASES = {"equal programs": USUAL_RATE, "best rates tenfold apart": 10 * USUAL_RATE}


def toy(best_rate, label):
    """Its loss doubles a decade from its best rate. A seed's luck is shared, and a run's is its own."""

    def train(seed, lr):
        shared, own = random.Random(seed).gauss(0, 0.1), random.Random(f"{label} {seed} {lr}")
        loss = (1 + math.log10(lr / best_rate) ** 2) * math.exp(shared + own.gauss(0, 0.05))
        return {name: loss * math.exp(own.gauss(0, 0.02)) for name in ("val_loss", "test_loss")}

    return train


def calibration(experiments):
    for case, best_rate in CASES.items():
        verdicts, kept = [], {"the baseline's best rate": 0, "the idea's best rate": 0}
        for number in range(experiments):
            baseline, idea = toy(USUAL_RATE, "baseline"), toy(best_rate, "idea")
            seeds = range(8 * number, 8 * number + 8)
            report = bench.run_external(idea, baseline, select="val_loss", score="test_loss", seeds=seeds)
            verdicts.append(report.practical_verdict)
            for where, rate in zip(kept, (USUAL_RATE, best_rate), strict=True):
                kept[where] += idea(seeds[0], rate)["val_loss"] < baseline(seeds[0], rate)["val_loss"]
        helps, harms = verdicts.count("helps"), verdicts.count("harms")
        low, high = stats.binomtest(helps + harms, experiments).proportion_ci()
        print(f"{case}: {helps} helps and {harms} harms in {experiments} ({low:.1%} to {high:.1%})")
        for where, count in kept.items():
            print(f"  one run at {where} keeps the change {count} times")


def overhead():
    """Against the same program started bare, so that what the kit adds inside it counts too."""
    with tempfile.TemporaryDirectory() as folder:
        os.environ["BENCH_CACHE_DIR"] = str(Path(folder, "cache"))
        Path(folder, "toy.py").write_text("import sys; print('loss:', sys.argv[1])")
        words = [sys.executable, str(Path(folder, "toy.py")), "{lr}", "{seed}"]
        command = shlex.join(words)
        timing = bench.run_external(f"{command} idea", command, select="loss").to_dict()["timing"]
        runs, began = timing["steps"], time.perf_counter()
        for _ in range(runs):
            subprocess.run(words, stdout=subprocess.DEVNULL, check=True)
        alone = time.perf_counter() - began
    with_kit, alone = 1e3 * timing["total_s"] / runs, 1e3 * alone / runs
    print(f"{runs} runs: the kit adds {with_kit - alone:.1f} ms to each, which takes {alone:.1f} ms alone")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=("calibration", "overhead"))
    parser.add_argument("--experiments", type=int, default=300)
    given = parser.parse_args()
    calibration(given.experiments) if given.what == "calibration" else overhead()
