"""MNIST-1D and its score, for the search in docs/results.md. `python prepare.py` writes the data once."""

import numpy as np

STEPS, BATCH = 400, 64  # that every version of train.py may use


def splits(seed):
    """Training, validation and test examples. The seed draws the first two, and the last is fixed."""
    data = np.load("data.npz")
    order = np.random.default_rng(seed).permutation(len(data["y"]))
    train, validation = ((data["x"][rows], data["y"][rows]) for rows in (order[1000:], order[:1000]))
    return train, validation, (data["x_test"], data["y_test"])


def report(logits_of, validation, test):
    for name, (x, y) in (("val_loss", validation), ("test_loss", test)):
        logits = np.asarray(logits_of(x), float)
        losses = np.logaddexp.reduce(logits, axis=1) - logits[np.arange(len(y)), y]
        print(f"{name}: {losses.mean():.5f}")


if __name__ == "__main__":
    from mnist1d.data import get_dataset_args, make_dataset

    made = make_dataset(get_dataset_args())
    np.savez("data.npz", **{key: made[key] for key in ("x", "y", "x_test", "y_test")})
