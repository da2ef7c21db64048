"""Label smoothing, on scikit-learn's handwritten digits."""

import jax
import optax
from sklearn.datasets import load_digits

import bench


def smoothed(logits, labels, alpha=0.1):
    return optax.softmax_cross_entropy(logits, optax.smooth_labels(jax.nn.one_hot(labels, 10), alpha))


digits = bench.Track.from_arrays(*load_digits(return_X_y=True), task="classification")
print(bench.run(bench.Idea(loss=smoothed, name="label_smoothing"), digits, protocol="fast"))
