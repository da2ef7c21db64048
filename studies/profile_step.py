"""Where a training step's time goes on a CPU, by kind of kernel.

    python studies/profile_step.py rnn_small dynamics

The profiler adds about a microsecond to every kernel, so it overstates the small ones.
"""

import gzip
import json
import sys
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

import jax

import bench
from bench.core import catalog
from bench.training.data import Data
from bench.training.devices.placement import choose_placement
from bench.training.runtime import Runtime, numerics
from bench.training.trainer import Trainer

SETTING = {"lr": 0.003, "weight_decay": 0.01}
# By the first of these words that XLA's name for the kernel holds.
KINDS = {
    "matrix products": ("dot", "ynn"),
    "moving data": ("dynamic", "copy", "concatenate", "pad", "transpose", "gather"),
    "sums": ("reduce",),
    "shuffling": ("sort",),
}


def kind_of(kernel: str) -> str:
    return next(
        (kind for kind, words in KINDS.items() if any(word in kernel for word in words)), "elementwise"
    )


def main(model: str, task: str) -> None:
    track = catalog.load_track(task)()
    budget = replace(track.budget, epochs=1, n_train=20 * track.budget.batch_size)
    with numerics(), Runtime(choose_placement()) as runtime, tempfile.TemporaryDirectory() as folder:
        trainer = Trainer(
            catalog.load_idea("model", model), bench.Protocol(), Data(track, budget, runtime), runtime
        )
        trainer.train([SETTING], range(8))
        with jax.profiler.trace(folder, create_perfetto_trace=True):
            trainer.train([SETTING], range(8))
        (trace,) = Path(folder).rglob("perfetto_trace.json.gz")
        events = json.loads(gzip.decompress(trace.read_bytes()))["traceEvents"]
    spent = Counter[str]()
    for event in events:
        if "hlo_op" in event.get("args", {}) and not event["name"].startswith(("while", "call", "cond")):
            spent[kind_of(event["name"])] += event.get("dur", 0)
    print(
        model + ": " + ", ".join(f"{kind} {time / spent.total():.0%}" for kind, time in spent.most_common())
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
