"""Data on which two mirror-image models are exactly equal, and a cheap way to train such models.

The inputs have two halves that matter alike. One model weighs the first half more, and the other the second.
With a `lead`, the first half matters more, and so the first model is better.
"""

import functools
import tempfile
from collections.abc import Callable
from pathlib import Path

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.signal import lfilter

import bench
from bench.parts import series_track
from bench.stats.comparison import Comparison
from bench.stats.luck import BLOCKS, Jackknife, one_split_factor
from bench.stats.paired import compare_paired

TILT, SEEDS = 0.3, 8
HALVES = np.repeat([1.0, -1.0], 4)


def _signal(x: np.ndarray, lead: float) -> np.ndarray:
    return (np.tanh(x) * (1 + lead * HALVES)).sum(-1) / 2


def _rows(rng: np.random.Generator, count: int, lead: float) -> tuple[np.ndarray, np.ndarray]:
    x = rng.normal(size=(count, 8))
    return x, _signal(x, lead) + 0.5 * rng.normal(size=count)


def table(rng: np.random.Generator, lead: float) -> bench.Track:
    return bench.Track.from_arrays(*_rows(rng, 300, lead))


def groups(rng: np.random.Generator, lead: float) -> bench.Track:
    """Forty groups of eight rows. Each has its own centre, and one half matters more in it."""
    group = np.repeat(np.arange(40), 8)
    x = 0.7 * rng.normal(size=(40, 8))[group] + 0.7 * rng.normal(size=(320, 8))
    own = (np.tanh(x) @ HALVES) * 0.25 * rng.normal(size=40)[group]
    return bench.Track.from_arrays(x, _signal(x, lead) + own + 0.4 * rng.normal(size=320), groups=group)


def given_test(rng: np.random.Generator, lead: float, tested: int = 100) -> bench.Track:
    return bench.Track.from_arrays(*_rows(rng, 300, lead), test=_rows(rng, tested, lead))


def auc(rng: np.random.Generator, lead: float) -> bench.Track:
    x, y = _rows(rng, 300, lead)
    return bench.Track.from_arrays(x, y > 0.8, metric="auc")


def series(rng: np.random.Generator, lead: float) -> bench.Track:
    """Eight steps ahead of 3,000, from eight slow inputs, with noise that lasts."""
    x, noise = (lfilter([0.6], [1, -0.8], rng.normal(size=(3000, width)), axis=0) for width in (8, 1))
    y = np.roll(_signal(x, lead), 8) + 0.5 * noise[:, 0]
    inputs = {f"x{at}": column for at, column in enumerate(x.T)}
    with tempfile.TemporaryDirectory() as folder:
        np.savez(path := Path(folder) / "series.npz", y=y, **inputs)
        return series_track(path, "y", list(inputs), time=None, window=4, horizon=8)


KINDS: dict[str, Callable[[np.random.Generator, float], bench.Track]] = {
    "A table of 300 rows": table,
    "A table of 40 groups": groups,
    "A given test set": given_test,
    "A series": series,
    "AUC": auc,
    "A given test set of 3,000": functools.partial(given_test, tested=3000),
}


def _weights(features: int, tilt: float) -> np.ndarray:
    """A series has its target as a first feature, which neither model tilts."""
    return np.append(np.ones(features - 8), 1 + tilt * HALVES)


class Tilted(nn.Module):
    width: int = 16
    tilt: float = 0.0

    @nn.compact
    def __call__(self, x: Array) -> Array:
        return jnp.tanh(nn.Dense(self.width)((x * _weights(x.shape[-1], self.tilt)).ravel()))


def trained(track: bench.Track) -> bench.Report:
    left, right = (
        bench.Idea(Tilted, name=name, fixed={"tilt": tilt})
        for name, tilt in (("left", TILT), ("right", -TILT))
    )
    return bench.run(left, track, baseline=right, progress=False)


def cheaply(track: bench.Track, width: int) -> Comparison:
    """The kit's splits, blocks and test, for ridge readouts of random features."""
    arms: list[list[tuple[float, list[float]]]] = [[], []]
    for seed in range(SEEDS):
        if seed == 0 or track.folds:
            own = track.for_seed(seed)
            examples = [own.generate(jax.random.key(0), *each) for each in track.budget.counts.items()]
            batches = [jax.tree.map(np.asarray, track.batch(track.source, each)) for each in examples]
            blocks = np.asarray(track.blocks(np.asarray(examples[-1])))
        for arm, tilt in zip(arms, (-TILT, TILT), strict=True):
            arm.append(_scores(track, batches, blocks, _features(seed, width, tilt)))
    scores, without = zip(*(zip(*arm, strict=True) for arm in arms), strict=True)
    factor = 1.0 if track.folds else one_split_factor(track.budget.n_test, track.budget.n_train)
    theirs, ours = (Jackknife(without_block=list(rows), variance_factor=factor) for rows in without)
    return compare_paired(*scores, higher_is_better=track.metric.higher_is_better, jackknives=(theirs, ours))


def _features(seed: int, width: int, tilt: float) -> Callable[[np.ndarray], np.ndarray]:
    def features(x: np.ndarray) -> np.ndarray:
        flat, rng = (x * _weights(x.shape[-1], tilt)).reshape(len(x), -1), np.random.default_rng(seed)
        hidden = flat @ rng.normal(size=(flat.shape[1], width)) / np.sqrt(flat.shape[1]) + rng.normal(
            size=width
        )
        return np.tanh(hidden) / np.sqrt(width)

    return features


def _scores(
    track: bench.Track, batches: list, blocks: np.ndarray, features: Callable[[np.ndarray], np.ndarray]
) -> tuple[float, list[float]]:
    train, validation, test = (
        (features(x[real > 0]), y[real > 0].reshape(int(real.sum()), -1)) for x, y, real in batches
    )
    centre, offset = train[0].mean(0), train[1].mean(0)
    gram, moment = ((train[0] - centre).T @ other for other in (train[0] - centre, train[1] - offset))
    readouts = [np.linalg.solve(gram + penalty * np.eye(len(gram)), moment) for penalty in (0.03, 0.3, 3)]
    best = min(
        readouts, key=lambda each: np.mean(((validation[0] - centre) @ each + offset - validation[1]) ** 2)
    )
    predicted, y, blocks = (test[0] - centre) @ best + offset, test[1], blocks[blocks >= 0]

    def score(rows: np.ndarray) -> float:
        if track.metric.in_numpy:
            return track.metric.value((np.hstack([0 * predicted, predicted]), y[:, 0], rows))
        return float(np.mean((predicted - y)[rows] ** 2))

    return score(blocks >= 0), [
        score(blocks != block) if block in blocks else np.nan for block in range(BLOCKS)
    ]
