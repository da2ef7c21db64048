"""Measures `pairedbench script`: false verdicts on toy programs, the kit's own time, and real trainers."""

import argparse
import contextlib
import math
import os
import random
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from scipy import stats

import bench

TRAINERS = Path(__file__).resolve().with_name("trainers")
# For each, the arguments of its command and the options that it needs.
MANNERS = {
    "lightning": (
        "--lr {lr}",
        {"replace": ["train.py:12345={seed}"], "read": "logs/**/metrics.csv", "select": "min:val_loss"},
    ),
    "huggingface": (
        "--learning_rate {lr} --seed {seed} --output_dir checkpoints",
        {"select": "min:eval_loss"},
    ),
}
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


@contextlib.contextmanager
def repository():
    """An empty one as the working folder, with a cache and a temporary folder of its own beside it."""
    with tempfile.TemporaryDirectory() as folder:
        for name in ("project", "temporary"):
            Path(folder, name).mkdir()
        os.environ["BENCH_CACHE_DIR"], tempfile.tempdir = f"{folder}/cache", f"{folder}/temporary"
        with contextlib.chdir(Path(folder, "project")):
            subprocess.run(["git", "init", "-q"], check=True)
            yield Path(folder)
        tempfile.tempdir = None


def commit():
    who = ["-c", "user.name=study", "-c", "user.email=study@example.invalid"]
    subprocess.run(["git", "add", "."], check=True)
    subprocess.run(["git", *who, "commit", "-qm", "baseline"], check=True)


def bytes_in(folder):
    return sum(path.lstat().st_size for path in folder.rglob("*") if path.is_file() and not path.is_symlink())


def clocks():
    """The wall time, and the processor time of this process and its children."""
    return np.array([time.perf_counter(), sum(os.times()[:4])])


def overhead():
    """Against the same program started bare, so that what the kit adds inside it counts too."""
    with repository() as folder:
        for number in range(1000):
            (file := Path(f"package{number % 20}", f"module{number}.py")).parent.mkdir(exist_ok=True)
            file.write_text(f"# {number}\n" * 1000)
        Path("data").mkdir()
        for number in range(10):
            with Path("data", f"{number}.bin").open("wb") as shard:
                shard.truncate(10**9)  # sparse, but a copy would show by its size
        Path(".gitignore").write_text("data/\n")
        program = "import sys; open('data/0.bin', 'rb').read(9); open('model.pt', 'w')\n"
        program += "print('loss:', abs(float(sys.argv[1]) - 0.003))"
        Path("toy.py").write_text(program)
        commit()
        Path("toy.py").write_text(f"{program}  # the edit")
        words, sizes = [sys.executable, "toy.py", "{lr}", "{seed}"], []

        def measure(event):
            if not sizes and isinstance(event, bench.PhaseEvent) and event.phase == "test":
                sizes.append(bytes_in(folder / "temporary"))

        before = clocks()
        report = bench.run_external(shlex.join(words), against="HEAD", select="loss", callback=measure)
        runs, between = report.to_dict()["timing"]["steps"], clocks()
        for _ in range(runs):
            subprocess.run([*words[:2], "0.1", "0"], stdout=subprocess.DEVNULL, check=True)
        with_kit, alone = 1e3 * (between - before) / runs, 1e3 * (clocks() - between) / runs
    for clock, added, own in zip(("wall", "processor"), with_kit - alone, alone, strict=True):
        print(
            f"{clock} time: the kit adds {added:.0f} ms to each of {runs} runs, which take {own:.0f} ms alone"
        )
    print(f"Its copies held {sizes[0] / 1e6:.0f} MB, and the load was {os.getloadavg()[0]:.1f}")


def trainer(python, name):
    """The script is committed with a linear model. The edit adds the activation that its task needs."""
    flags, options = MANNERS[name]
    with repository():
        shutil.copy(TRAINERS / f"with_{name}.py", script := Path("train.py"))
        commit()
        script.write_text(script.read_text().replace("nn.Identity()", "nn.GELU()"))
        small = {"seeds": 6, "trials": 2, "lr": (3e-3, 3e-2)}
        command = f"{shlex.quote(python)} train.py {flags}"
        print(
            bench.run_external(command, against="HEAD", score="test_loss", progress=True, **small, **options)
        )
        print("Left in the tree:", *sorted(Path().iterdir()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=("calibration", "overhead", "lightning", "huggingface"))
    parser.add_argument("--experiments", type=int, default=300)
    parser.add_argument("--python", default=sys.executable, help="one with lightning, or transformers[torch]")
    given = parser.parse_args()
    if given.what in ("calibration", "overhead"):
        calibration(given.experiments) if given.what == "calibration" else overhead()
    else:
        trainer(given.python, given.what)
