"""What the authors' early stopping does to Linear and NLinear on ETTh1, for studies/published.md.

    python studies/early_stopping.py ETTh1.csv

The kit scores the last step. This uses none of its code, so the last epoch here also checks its figures.
"""

import argparse
import functools
from typing import Any

import jax
import numpy as np
import optax
from jax import Array
from questions.tables import table

ENDS, WINDOW, BATCH, EPOCHS, PATIENCE, SEEDS = (8640, 11520, 14400), 336, 32, 10, 3, range(8)
ADAM = optax.scale_by_adam()


def splits(path: str, horizon: int) -> list[np.ndarray]:
    """Each is (windows, channels, past and future)."""
    rows = np.loadtxt(path, np.float32, delimiter=",", skiprows=1, usecols=range(1, 8))
    rows = (rows - rows[: ENDS[0]].mean(0)) / rows[: ENDS[0]].std(0)
    starts = (0, ENDS[0] - WINDOW, ENDS[1] - WINDOW)
    slide = functools.partial(np.lib.stride_tricks.sliding_window_view, window_shape=WINDOW + horizon, axis=0)
    return [slide(rows[start:end]) for start, end in zip(starts, ENDS, strict=True)]


@jax.jit
def mse(weights: Array, windows: Array, centred: bool) -> Array:
    windows = windows - centred * windows[..., WINDOW - 1, None]
    return ((windows[..., :WINDOW] @ weights[:-1] + weights[-1] - windows[..., WINDOW:]) ** 2).mean()


@jax.jit
def step(weights: Array, state: Any, windows: Array, centred: bool, rate: float) -> tuple[Array, Any]:
    update, state = ADAM.update(jax.grad(mse)(weights, windows, centred), state)
    return weights - rate * update, state


def scores(data: list[np.ndarray], centred: bool, seed: int) -> tuple[float, float]:
    """On test data: of the last epoch, and of the best on validation data before patience ran out."""
    train, validation, test = data
    random = np.random.default_rng(seed)
    weights = jax.device_put(random.uniform(-1, 1, (WINDOW + 1, train.shape[-1] - WINDOW)) / WINDOW**0.5)
    state, best = ADAM.init(weights), (np.inf, 0, weights)
    for epoch in range(EPOCHS):
        for rows in random.permutation(len(train))[len(train) % BATCH :].reshape(-1, BATCH):
            weights, state = step(weights, state, train[rows], centred, 0.005 * 0.5 ** max(epoch - 1, 0))
        if epoch - best[1] <= PATIENCE and (score := float(mse(weights, validation, centred))) < best[0]:
            best = (score, epoch, weights)
    return float(mse(weights, test, centred)), float(mse(best[2], test, centred))


def row(data: list[np.ndarray], model: str) -> list[str]:
    both = np.array([scores(data, model == "NLinear", seed) for seed in SEEDS]).T
    return [model, *(f"{each.mean():.3f} ({each.min():.3f} to {each.max():.3f})" for each in both)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("file", help="ETTh1.csv")
    path = parser.parse_args().file
    rows = ([horizon, *row(splits(path, horizon), m)] for horizon in (96, 192) for m in ("Linear", "NLinear"))
    print(table("Standardised MSE (range)", ["Horizon", "Model", "Last epoch", "Early stopping"], rows))


if __name__ == "__main__":
    main()
