"""Mixup, on scikit-learn's handwritten digits. The labels come back as probabilities."""

import jax
from sklearn.datasets import load_digits

import bench


def mixup(key, x, y, alpha=0.2):
    share, y = jax.random.beta(key, alpha, alpha), jax.nn.one_hot(y, 10)
    return share * x + (1 - share) * x[::-1], share * y + (1 - share) * y[::-1]


digits = bench.Track.from_arrays(*load_digits(return_X_y=True), task="classification")
print(bench.run(bench.Idea(augment=mixup, name="mixup"), digits, protocol="fast"))
