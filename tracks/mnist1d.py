"""Classify the digit that a signal of 40 values was made from: MNIST-1D.

A template is padded, shifted, scaled, sheared and made noisy, so a model gains by knowing which values are
neighbours. `shuffle` takes that away, by one permutation of the positions. The data comes from the authors'
package `mnist1d` (Apache-2.0). Greydanus and Kobak (2024), arXiv:2011.14439.
"""

import contextlib
import functools
import random
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bench import Budget, Track
from bench.parts import import_optional, require_choice, require_switch

BUDGETS = {
    "small": Budget(epochs=10, batch_size=100, n_train=4000, n_val=1000, n_test=1000),
    "paper": Budget(epochs=150, batch_size=100, n_train=4000, n_val=1000, n_test=1000),
}
Examples = tuple[np.ndarray, np.ndarray]


def track(size: str = "small", shuffle: bool = False) -> Track:
    require_choice("track.size", size, tuple(BUDGETS))
    require_switch("track.shuffle", shuffle)
    splits, permutation = made()
    positions = permutation if shuffle else np.sort(permutation)
    train, validation, test = ((x[:, positions, None], y) for x, y in splits)
    x, y = map(np.concatenate, zip(train, validation, strict=True))
    holdout = len(validation[1]) / len(y)
    built = Track.from_arrays(x, y, test=test, shuffle=False, holdout=holdout, name="mnist1d")
    return replace(built, budget=BUDGETS[size], baseline="cnn")


@functools.cache
def made() -> tuple[list[Examples], np.ndarray]:
    """The three splits and the authors' permutation. They have no validation set, so one more is drawn."""
    package = import_optional("mnist1d", "The track mnist1d", "mnist1d").data
    with generators_kept():
        published = package.make_dataset()
        permutation = np.random.permutation(published["x"].shape[1])  # the next draw, as with their option
        options = package.get_dataset_args()
        options.seed += 1
        further = package.make_dataset(options)
    parts = (published, ""), (further, "_test"), (published, "_test")
    return [(data[f"x{part}"], data[f"y{part}"]) for data, part in parts], permutation


@contextlib.contextmanager
def generators_kept() -> Iterator[None]:
    """Restores the caller's global random generators, which the `mnist1d` package reseeds."""
    of_numpy, of_python = np.random.get_state(), random.getstate()
    try:
        yield
    finally:
        np.random.set_state(of_numpy)
        random.setstate(of_python)
