"""Reports of every kind, made from two short runs."""

import functools
import statistics
from dataclasses import replace

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax

import bench
from bench.core.protocol import Budget
from bench.core.record import json_safe
from bench.core.track import Batch
from bench.data.heads import linear_head
from bench.data.metrics import mean_of
from bench.report.archive import SCORED, TARGETS, Archive
from bench.stats.paired import compare_paired
from tests.support import a_race, a_win

ONE_TRIAL = {"name": "short", "trials": 1, "tuning_seeds": 1, "finalists": 1}
HOSTILE = '<script>window.ran=1</script><img src="x" onerror="window.ran=1">[bold]$a$</style>'


def _echo(key, split, count):
    tokens = jax.random.randint(key, (count, 4), 0, 3)
    return Batch(jax.nn.one_hot(tokens, 3), tokens, jnp.ones(tokens.shape).at[:, 0].set(0))


ECHO = bench.Track(
    name="echo",
    generate=_echo,
    head=linear_head(3, every_position=True),
    loss=optax.softmax_cross_entropy_with_integer_labels,
    metric=mean_of("accuracy", lambda logits, y: 1.0 * (logits.argmax(-1) == y), higher_is_better=True),
    references={"chance": lambda train, validation: jnp.zeros_like},
    budget=Budget(epochs=2, batch_size=8, n_train=16, n_val=16, n_test=16),
)


class Normed(nn.Module):
    @nn.compact
    def __call__(self, x, training=False):
        x = nn.Dense(4, kernel_init=nn.initializers.uniform(1.0))(x)
        return nn.BatchNorm(use_running_average=not training, momentum=0.5, axis_name="batch")(x)


NORMED = bench.Idea(Normed, name="normed")
PLAIN_SGD = bench.Idea(optimizer=lambda lr: optax.sgd(lr), name="sgd")


@functools.cache
def a_classifier():
    """Higher is better, a class at each position, a model with state, no signature, and one seed."""
    return bench.run(PLAIN_SGD, ECHO, baseline=NORMED, protocol=ONE_TRIAL, seeds=[5], progress=False)


def with_scores(baseline, idea, **options):
    content = a_win().to_dict() | {"ablation": None, "n_seeds": len(idea)}
    content["protocol"]["seeds"] = list(range(len(idea)))
    for role, scores in (("baseline", baseline), ("idea", idea)):
        content[role] |= {
            "per_seed": scores,
            "mean": statistics.mean(scores),
            "std": statistics.pstdev(scores),
        }
    content["comparison"] = json_safe(compare_paired(baseline, idea, **options).to_dict())
    return bench.Report(content)


def with_arrays(report, **arrays):
    return replace(report, _archive=Archive({**report._archive.arrays, **arrays}))


def named(name):
    """The win, with `name` in every place where a user's text can be."""
    content = a_win().to_dict()
    content |= {"track": f"track {name}", "metric": f"metric {name}", "track_caveat": f"caveat {name}"}
    for role in ("idea", "baseline", "ablation"):
        content[role]["name"] = f"{role} {name}"
    content["idea"]["best_cfg"][f"setting {name}"] = 1
    content["mechanism_signature"]["prediction"] = f"claim {name}"
    content["mechanism_signature"]["checks"][0]["name"] = f"signature {name}"
    content["references"] = {f"reference {name}": 1.0}
    content["data"] = {"summary": [f"The column {name} is the target."]}
    content["warnings"] = [{"code": "grid_edge", "message": f"warning {name}"}]
    content["provenance"]["command"] = f"command {name}"
    return replace(a_win(), _content=content)


def with_readings(idea, name="error"):
    arms = {"baseline": {name: [[1.0, 2.0, 4.0]] * 3, "share": [0.5] * 3}, "idea": {name: idea, "share": [0]}}
    readings = {"along": "horizon", "arms": arms, "references": {"mean": {name: [[9.0] * 3]}}}
    return bench.Report(a_win().to_dict() | {"readings": readings})


def _diverged():
    content = a_win().to_dict()
    content["idea"]["diverged"], content["comparison"]["imputed"] = [2], True
    content["idea"]["sweep"][0]["mean"] = None
    content["mechanism_signature"]["checks"][0] |= {"per_seed": [None, 0.0, 1e-15, 3.0], "confirmed": False}
    content["warnings"] = content["doubts"] = [{"code": "diverged", "message": "curved diverged on seed 2."}]
    loss = a_win().curves()["loss"]
    loss[2, 10:20], loss[2, 20:30], loss[2, 30:] = 1e30, np.inf, np.nan
    arrays = {"idea/curves/loss": loss, "idea/predictions": np.full((64, 1), np.nan)}
    return with_arrays(replace(a_win(), _content=content), **arrays)


def _sequences():
    wave = np.sin(np.arange(120).reshape(2, 60, 1) / 5)
    arrays = {TARGETS: wave, SCORED: np.ones((2, 60), bool)}
    return with_arrays(a_win(), **arrays, **{"idea/predictions": 0.9 * wave, "baseline/predictions": wave**3})


def _invalid():
    content = a_win().to_dict() | {"ablation": None, "references": {}}
    content["comparison"] = dict.fromkeys(content["comparison"]) | {"verdict": "invalid", "n_pairs": 0}
    for role in ("idea", "baseline"):
        content[role] = dict.fromkeys(content[role]) | {"name": content[role]["name"], "per_seed": []}
    content["warnings"] = [{"code": "causal_leak", "message": "curved reads the future."}]
    return bench.Report(content)


def _version_1():
    arms = {"baseline": {"mean": 2.0}, "idea": {"mean": 1.0}}
    comparison = {"delta_mean": -1.0, "p_value": 0.0081, "verdict": "idea better (significant)"}
    return bench.Report({"bench_version": 1, "track": "dynamics", **arms, "comparison": comparison})


KINDS = {
    "win": a_win,
    "target": a_race,
    "classifier": a_classifier,
    "sequences": _sequences,
    "diverged": _diverged,
    "invalid": _invalid,
    "version_1": _version_1,
    "readings": lambda: with_readings([[1e-3, 2e-3, 1e30], [None] * 3, [3e-3, 4e-3]], "x" * 150),
    "ties": lambda: with_scores([1.0] * 8, [1.0] * 8),
    "negative": lambda: with_scores([-1000.01 - seed / 100 for seed in range(8)], [-1000.0] * 8),
    "enormous": lambda: with_scores([1e-30, 1e30] * 4, [1e35, 1e-35] * 4),
    "many_seeds": lambda: with_scores(
        [1 + seed % 7 for seed in range(64)], [2 + seed % 5 for seed in range(64)]
    ),
    "long_names": lambda: named("x" * 150),
}
