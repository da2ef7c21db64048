"""The default baselines on two of scikit-learn's data sets, beside its own models on the same folds.

python studies/own_data.py
"""

import time

import numpy as np
from sklearn import datasets, metrics
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import bench


def compare(name: str, idea: str, x: np.ndarray, y: np.ndarray, metric: str | None) -> None:
    start = time.perf_counter()
    track = bench.Track.from_arrays(x, y, metric=metric)
    report = bench.run(idea, track, progress=False).to_dict()
    print(
        f"{name}: {track.baseline} scores {report['baseline']['mean']:.4f} and {idea} "
        f"{report['idea']['mean']:.4f}, {report['practical_verdict']}, in {time.perf_counter() - start:.0f} s"
    )
    flat, y = np.reshape(np.asarray(x), (len(x), -1)), np.asarray(y)

    def score(model: object, seed: int) -> float:
        own = track.for_seed(seed)
        rows = (
            np.asarray(own.generate(None, split, track.data["examples"][split]))
            for split in ("train", "test")
        )
        train, test = (each[each >= 0] for each in rows)
        fitted = make_pipeline(StandardScaler(), model).fit(flat[train], y[train])
        if metric == "auc":
            return metrics.roc_auc_score(y[test], fitted.decision_function(flat[test]))
        return fitted.score(flat[test], y[test])

    for model in (LogisticRegression(max_iter=1000), SVC()):
        print(
            f"    {type(model).__name__}: {np.mean([score(model, seed) for seed in range(8)]):.4f}",
            flush=True,
        )


if __name__ == "__main__":
    compare("breast cancer", "rnn_small", *datasets.load_breast_cancer(return_X_y=True, as_frame=True), "auc")
    digits = datasets.load_digits()
    compare("digits", "mlp", digits.images[..., None], digits.target, None)
