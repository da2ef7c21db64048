"""Puts batch runs through what a cluster does to them. `python -m studies.batch [CHECK ...]`

Each check starts real processes, in a temporary folder with a cache of its own, and fails if a promise of
studies/checks.md does not hold.
"""

import argparse
import json
import os
import random
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from bench.report.reading import REPORT

SMALL = ("+idea=symplectic", "track=dynamics", "match=none", "protocol.trials=4", "protocol.finalists=2")
ARMS = ("baseline", "idea")
KILLS = 20
ROUNDING = 1e-3  # of a score, after hundreds of steps in float32
GOOD_IDEA = """\
import flax.linen as nn
import bench


class Net(nn.Module):
    @nn.compact
    def __call__(self, x):
        return nn.tanh({gain} * nn.Dense(16)(x))


idea = bench.Idea(Net)
"""
BAD_IDEAS = {"syntax": "def (", "loop": "while True: pass", "crash": "import ctypes; ctypes.string_at(0)"}
# Checkpoints come sooner, so that trials of a second or two are resumed from inside as long ones are.
EAGER = (
    "import sys; from bench.training import resumable; "
    "resumable.CHECKPOINT_SECONDS = resumable.CHUNK_SECONDS = 0.2; "
    "from bench.cli.main import main; sys.exit(main())"
)


def start(
    folder: Path, *words: str, program: tuple[str, ...] = ("-m", "bench"), **env: str
) -> subprocess.Popen:
    settings = {**os.environ, "BENCH_CACHE_DIR": str(folder / "cache"), **env}
    pipe = subprocess.PIPE
    return subprocess.Popen(
        [sys.executable, *program, *words], env=settings, stdout=pipe, stderr=pipe, text=True
    )


def finish(process: subprocess.Popen, status: int = 0) -> str:
    printed, complaints = process.communicate()
    assert process.returncode == status, complaints
    return printed


def report_in(folder: Path) -> dict:
    return json.loads((folder / REPORT).read_text(encoding="utf-8"))


def paired_scores(folder: Path) -> np.ndarray:
    return np.concatenate([report_in(folder)[role]["per_seed"] for role in ARMS])


def tuning_scores(folder: Path) -> np.ndarray:
    return np.concatenate([trial["per_seed"] for role in ARMS for trial in report_in(folder)[role]["sweep"]])


def scores(folder: Path) -> np.ndarray:
    return np.concatenate([paired_scores(folder), tuning_scores(folder)])


def kills(folder: Path) -> str:
    words = (*SMALL, "protocol.epochs=60")
    finish(start(folder / "unbroken", *words, f"out={folder / 'whole'}"))
    whole, chance, inside = report_in(folder / "whole")["timing"], random.Random(0), 0
    for _ in range(KILLS):
        process = start(folder, *words, f"out={folder / 'broken'}", program=("-c", EAGER))
        # Three kills in four wait until the run has stored something new, so that they fall in its training.
        stored = state_of_store(folder) if chance.random() < 0.75 else None
        while state_of_store(folder) == stored and process.poll() is None:
            time.sleep(0.02)
        time.sleep(chance.uniform(0, 8 if stored is None else whole["train_s"] / KILLS))
        process.kill()
        finish(process, -signal.SIGKILL)
        held = json.loads(finish(start(folder, "cache", "--json")))["lanes"]
        inside += any(each["checkpoints"] for each in held)
    finish(start(folder, *words, f"out={folder / 'broken'}"))
    np.testing.assert_array_equal(scores(folder / "broken"), scores(folder / "whole"))
    reused = report_in(folder / "broken")["timing"]["reused_steps"] / whole["steps"]
    return f"{KILLS} kills, {inside} with a checkpoint stored; {reused:.0%} of the steps reused; equal scores"


def state_of_store(folder: Path) -> int:
    """Changes when the store is written to. Reading an entry changes its times, but not its inode."""
    entries = folder.glob("cache/results*/[0-9a-f]*")
    return hash(frozenset((path.name, path.stat().st_ino) for path in entries))


def sharing(folder: Path) -> str:
    finish(start(folder, *SMALL, "cache=false", f"out={folder / 'alone'}"))
    outs = [folder / f"shared{number}" for number in range(4)]
    for process in [start(folder, *SMALL, f"out={out}") for out in outs]:
        finish(process)
    for out in outs:
        np.testing.assert_array_equal(scores(out), scores(folder / "alone"))
    steps = [report_in(out)["timing"]["steps"] for out in (folder / "alone", *outs)]
    return f"four processes, equal scores; they computed {steps[1:]} steps, and one alone {steps[0]}"


def devices(folder: Path) -> str:
    for count in (1, 3, 8):
        finish(start(folder, *SMALL, f"out={folder / str(count)}", JAX_NUM_CPU_DEVICES=str(count)))
        assert report_in(folder / str(count))["provenance"]["device"]["count"] == count
    return agreement(folder / "1", folder / "3", folder / "8")


def hosts(folder: Path) -> str:
    def pair(out: str, *second_alone: str) -> list[subprocess.Popen]:
        with socket.create_server(("127.0.0.1", 0)) as free:
            cluster = {
                "JAX_COORDINATOR_ADDRESS": f"127.0.0.1:{free.getsockname()[1]}",
                "JAX_NUM_PROCESSES": "2",
            }
        return [
            start(
                folder / n,
                *SMALL,
                *own,
                "distributed=true",
                f"out={folder / n / out}",
                JAX_PROCESS_ID=n,
                **cluster,
            )
            for n, own in (("0", ()), ("1", second_alone))
        ]

    finish(start(folder, *SMALL, f"out={folder / 'alone'}"))
    for process in pair("unlike", "track.damping=0.3"):
        finish(process, status=2)
    for out in ("first", "again"):
        assert [bool(finish(process)) for process in pair(out)] == [True, False]
    assert not [path for path in (folder / "1").rglob("*") if path.is_file() and "compiled" not in str(path)]
    assert report_in(folder / "0/first")["provenance"]["device"]["hosts"] == 2
    assert report_in(folder / "0/again")["timing"]["steps"] == 0
    return agreement(folder / "alone", folder / "0/first", folder / "0/again")


def agreement(first: Path, *others: Path) -> str:
    """The test scores must agree. Tuning trials at an unstable rate amplify rounding, and are counted."""

    def gaps(read: Callable[[Path], np.ndarray]) -> np.ndarray:
        return np.max([np.abs(read(other) / read(first) - 1) for other in others], axis=0)

    worst, trials = gaps(paired_scores).max(), gaps(tuning_scores)
    assert worst < ROUNDING, worst
    return (
        f"test scores differ by at most {worst:.1e} of their value; "
        f"{(trials >= ROUNDING).sum()} of {len(trials)} tuning scores by over {ROUNDING}"
    )


def screen(folder: Path) -> str:
    ideas = folder / "ideas"
    ideas.mkdir()
    sources = {
        f"gain{number:02}": GOOD_IDEA.format(gain=0.5 + number / 10) for number in range(17)
    } | BAD_IDEAS
    for name, source in sources.items():
        (ideas / f"{name}.py").write_text(source, encoding="utf-8")
    words = (f"+idea={ideas}", "protocol=quick", "match=none", "timeout=90", f"out={folder / 'out'}")
    finish(start(folder, *words), status=1)
    timings = [report_in(path.parent)["timing"] for path in sorted(folder.glob(f"out/*/*/{REPORT}"))]
    reasons = [
        json.loads(path.read_bytes())["reason"] for path in sorted(folder.glob("out/*/*/failure.json"))
    ]
    assert (len(timings), reasons) == (17, ["crash", "timeout", "import"])
    # Both arms take as many steps, so half of them are the baseline's.
    assert [each["reused_steps"] / each["steps"] for each in timings] == [0] + [1] * 16
    return f"17 reports, failure records for {', '.join(reasons)}; the baseline was trained once"


CHECKS = {check.__name__: check for check in (kills, sharing, devices, hosts, screen)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checks", nargs="*", metavar="CHECK", help=f"of {', '.join(CHECKS)}; by default all")
    for name in parser.parse_args().checks or CHECKS:
        with tempfile.TemporaryDirectory() as scratch:
            print(f"{name}: {CHECKS[name](Path(scratch))}", flush=True)
