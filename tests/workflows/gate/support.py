"""A toy program whose true loss is known, and edits to it."""

import re
from pathlib import Path

from tests.cli.script.support import PYTHON

# An edit of 0.01 or more dwarfs the noise, so no test depends on the seeds that the gate draws.
TRAIN = """\
import math, os, random, sys, time
from prepare import evaluate

GAIN = 0.0
BEST_RATE = 0.003
seed, lr = int(sys.argv[1]), float(sys.argv[2]) if sys.argv[2:] else BEST_RATE
with open(os.environ["calls".upper()], "a") as file:
    file.write(repr(("began", GAIN, seed, lr)).replace("nan", "None") + "\\n")
exec(os.environ.get("mischief".upper(), ""))
luck = random.Random(seed).gauss(0, 0.05) + random.Random(f"{seed} {GAIN}").uniform(-1e-4, 1e-4)
loss = evaluate(2 - GAIN + 0.1 * math.log10(lr / BEST_RATE) ** 2 + luck)
print("val_loss:", loss, "test_loss:", loss + 1, "score:", -loss)
"""
PREPARE = 'def evaluate(loss):\n    return loss + float(open("data.csv").read())\n'
COMMAND = f"{PYTHON} train.py {{seed}}"
INIT = ["init", "--command", COMMAND, "--score", "val_loss"]
KEEP_RUNS = 4 + 2 * 11  # of a clear gain, at the first bar


def edit(**values):
    text = Path("train.py").read_text()
    for name, value in values.items():
        text = re.sub(rf"(?m)^{name.upper()} = .*", f"{name.upper()} = {value}", text)
    Path("train.py").write_text(text)


def swap(old, new, file="train.py"):
    text = Path(file).read_text()
    assert old in text
    Path(file).write_text(text.replace(old, new))
