"""A toy project for `pairedbench script`, and what its tests share."""

import ast
import os
import shlex
import subprocess
import sys
import time
from pathlib import Path

import pytest

REAL_PROCESSES = [
    pytest.mark.slow,
    pytest.mark.skipif(os.name == "nt", reason="uses POSIX signals and links"),
]

PYTHON = shlex.quote(sys.executable)
# The test's own code comes in a variable whose name the text does not spell, so the kit cannot see it.
TRAIN = """\
import math, os, sys, time
from model import FACTOR

seed, lr, rest = int(sys.argv[1]), float(sys.argv[2]), sys.argv[3:]
def note(event):
    with open(os.environ["calls".upper()], "a") as file:
        file.write(repr((event, os.getpid(), os.environ.get("CUDA_VISIBLE_DEVICES"), sys.argv[1:])) + "\\n")
note("began")
exec(os.environ.get("mischief".upper(), ""))
loss = FACTOR * (1 + math.log10(lr / 0.003) ** 2) * (1 + seed % 7 / 10) * (0.8 if "better" in rest else 1)
print("val_loss:", loss, "test_loss:", loss + 1)
"""
COMMAND = f"{PYTHON} -S train.py {{seed}} {{lr}}"  # without `site`, so also without the kit's guard
WITH_SITE = COMMAND.replace(" -S", "")
FIGURES = ["--select", "val_loss", "--score", "test_loss"]
FEW = ["--seeds", "2", "--lr", "0.003"]  # two runs an arm
ONE = ["--seeds", "1", "--lr", "0.003"]
SIX = ["--seeds", "6", "--lr", "0.003"]


def both(command):
    return ["--baseline", command, "--idea", f"{command} better", *FIGURES]


TWO = both(COMMAND)


def calls(event="began"):
    notes = map(ast.literal_eval, Path(os.environ["CALLS"]).read_text().splitlines())
    return [rest for kind, *rest in notes if kind == event]


def scores(content):
    return content["baseline"]["per_seed"][0], content["idea"]["per_seed"][0]


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in files}


def git(*arguments):
    who = ["user.name=test", "user.email=test@example.invalid", "protocol.file.allow=always"]
    options = [word for each in who for word in ("-c", each)]
    subprocess.run(["git", *options, *arguments], check=True, capture_output=True)


def commit():
    git("init")
    git("add", ".")
    git("commit", "-m", "first")


def started(*arguments):
    """It heeds Ctrl-C even where the tests run in the background."""
    start = "import signal; signal.signal(2, signal.SIG_DFL); from bench.cli.main import main; exit(main())"
    command = [sys.executable, "-c", start, "script", *arguments]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)
