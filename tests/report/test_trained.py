"""Curves, weights and predictions, from a fresh report and from a loaded one."""

import functools
import json
import pickle
import shutil
import subprocess
import sys
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import bench
from bench.core.model import Weights
from bench.experiment.backends.jax.weights import flattened, unflattened
from bench.tracks import dynamics
from bench.training.data import Stream
from tests.report.support import ECHO, NORMED, ONE_TRIAL, PLAIN_SGD, a_classifier
from tests.support import CURVED, LINEAR, ROOT, TOY, a_win, layer

X = np.random.default_rng(0).uniform(-2, 2, (5, 3, 2))


@pytest.fixture
def folder(tmp_path):
    return a_win().save(tmp_path / "run")


def error_on(track, split, seed, count, predict):
    x, y, _ = track.generate(Stream[split.upper()].key(seed), split, count)
    return np.mean((predict(x) - np.asarray(y)) ** 2)


@pytest.mark.parametrize("arm", ["idea", "baseline", "ablation"])
def test_a_seed_s_predictor_earns_that_seed_s_scores(folder, arm):
    loaded = bench.load(folder)
    for predict in (
        a_win().predictor(arm, 3),
        loaded.predictor(arm, 3, idea=CURVED, baseline=LINEAR, track=TOY),
    ):
        assert error_on(TOY, "test", 3, 128, predict) == pytest.approx(
            loaded.to_dict()[arm]["per_seed"][3], 1e-4
        )
    curves = loaded.curves(arm)
    assert error_on(TOY, "validation", 3, 128, predict) == pytest.approx(curves["validation"][3, -1], 1e-4)
    assert (curves["loss"].shape, curves["validation_steps"][-1]) == ((8, 96), 96)  # 12 epochs of 8 steps


def test_the_weights_are_plain_arrays_that_give_the_predictions(folder):
    params = bench.load(folder).weights(seed=6)["params"]
    hidden = np.tanh(X[:, -1] @ params["model"][:-1] + params["model"][-1])
    by_hand = hidden @ params["head"]["kernel"] + params["head"]["bias"]
    np.testing.assert_allclose(a_win().predictor(seed=6)(X), by_hand, atol=1e-5)


def test_state_is_saved_and_a_change_to_training_uses_the_baseline_s_model(tmp_path):
    loaded = bench.load(a_classifier().save(tmp_path))
    weights = loaded.weights()
    dense, norm = (weights["params"]["model"][name] for name in ("Dense_0", "BatchNorm_0"))
    running, head = weights["state"]["batch_stats"]["BatchNorm_0"], weights["params"]["head"]
    assert np.all(running["mean"] != 0)
    x = np.eye(3)[None]
    normed = (x @ dense["kernel"] + dense["bias"] - running["mean"]) / np.sqrt(running["var"] + 1e-5)
    by_hand = (normed * norm["scale"] + norm["bias"]) @ head["kernel"] + head["bias"]
    predict = loaded.predictor(idea=PLAIN_SGD, baseline=NORMED, track=ECHO)
    np.testing.assert_allclose(predict(x), by_hand, atol=1e-5)


@pytest.mark.slow
def test_a_loaded_report_rebuilds_what_is_built_in(tmp_path):
    sizes = {**ONE_TRIAL, "epochs": 1, "n_train": 8, "n_val": 8, "n_test": 8}
    idea, track = {"name": "rnn_small", "width": 3}, {"name": "dynamics", "length": 2}
    report = bench.run(idea, track, baseline=LINEAR, protocol=sizes, seeds=[4], progress=False)
    error = error_on(dynamics.track(length=2), "test", 4, 8, bench.load(report.save(tmp_path)).predictor())
    assert error == pytest.approx(report.to_dict()["idea"]["mean"], 1e-4)


def test_a_file_that_a_report_names_runs_only_when_the_caller_names_it(folder, tmp_path):
    mine, trace = tmp_path / "mine.py", tmp_path / "ran"
    mine.write_text(f"open({str(trace)!r}, 'w').close()\nfrom tests.support import CURVED as idea\n")
    content = a_win().to_dict()
    content["provenance"]["config"]["idea"], content["provenance"]["python_objects"] = {"name": str(mine)}, []
    (folder / "bench_report.json").write_text(json.dumps(content))
    with pytest.raises(bench.InputError, match="Pass it as `idea=`"):
        bench.load(folder).predictor(track=TOY)
    assert not trace.exists()
    np.testing.assert_array_equal(
        bench.load(folder).predictor(idea=mine, track=TOY)(X), a_win().predictor()(X)
    )


def test_an_object_is_not_mistaken_for_the_built_in_of_its_name(folder):
    content = a_win().to_dict()
    content["provenance"]["config"]["track"] = {"name": "dynamics"}
    with pytest.raises(bench.InputError, match="Pass it as `track=`"):
        replace(bench.load(folder), _content=content).predictor(idea=CURVED)


def test_another_model_is_refused_by_its_shapes_or_flagged_by_its_source():
    with pytest.raises(bench.InputError, match=r"params/head/kernel.*\(8, 1\).*\(5, 1\)"):
        a_win().predictor("baseline", baseline=bench.Idea(functools.partial(layer, width=5)))
    with pytest.warns(UserWarning, match="idea's source has changed"):
        a_win().predictor(idea=bench.Idea(lambda: layer(gain=2.0), name="edited"))


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda report: report.curves("ideas"), "Did you mean 'idea'"),
        (lambda report: report.weights(seed=8), "no seed 8"),
        (lambda report: report.predictor()(X[0]), r"\(examples, time, 2\), not \(3, 2\)"),
    ],
)
def test_a_wrong_request_says_what_is_right(ask, message):
    with pytest.raises(bench.InputError, match=message):
        ask(a_win())


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.unlink(), "is not there"),
        (lambda path: path.write_bytes(path.read_bytes()[:-100]), "cannot be read"),
        (lambda path: np.savez(path, report=np.array([print], object)), "allow_pickle=False"),
        (lambda path: shutil.copy(a_classifier().save(path.parent / "b") / path.name, path), "another run"),
    ],
)
def test_a_report_opens_without_its_arrays(folder, spoil, message):
    spoil(folder / "trained.npz")
    loaded = bench.load(folder)
    assert "curved beats linear" in loaded._repr_html_()
    with pytest.raises(bench.InputError, match=message):
        loaded.weights()


def test_awkward_leaves_come_back_as_they_were(tmp_path):
    params = {"a/b": jnp.bfloat16([1.5, 3e38]), "a": {"b": [jnp.int32(2), jnp.complex64(1j)]}}
    weights = Weights(params, {"key": jax.random.key(7)})
    np.savez(tmp_path / "w.npz", **flattened(weights))
    with np.load(tmp_path / "w.npz", allow_pickle=False) as saved:
        restored = unflattened(dict(saved), jax.eval_shape(lambda: weights), "model")
    assert jax.tree.all(jax.tree.map(lambda a, b: a.dtype == b.dtype and (a == b).all(), weights, restored))


def test_a_frame_has_a_row_for_each_arm_and_seed():
    frame, content = a_win().to_frame(), a_win().to_dict()
    scores = frame.pivot(index="seed", columns="arm", values="score")
    assert list(scores["idea"] - scores["baseline"]) == content["comparison"]["per_seed_diffs"]
    assert frame.groupby("arm")["params"].first().to_dict() == {"idea": 33, "baseline": 33, "ablation": 33}
    assert list(a_classifier().to_frame()["seed"]) == [5, 5]


def test_a_fresh_report_can_leave_a_worker_process():
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(a_win())).curves()["loss"], a_win().curves()["loss"]
    )


def test_opening_and_showing_a_report_needs_neither_jax_nor_pandas(folder):
    script = (
        "import sys, bench; r = bench.load(sys.argv[1]); str(r), r._repr_html_(), r.to_table(), r.weights();"
        "print([name for name in ('jax', 'pandas') if name in sys.modules])"
    )
    done = subprocess.run([sys.executable, "-c", script, folder], cwd=ROOT, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("[]\n", "")


def test_flat_features_need_no_axis_for_time():
    flat = replace(TOY, generate=lambda *asked: TOY.generate(*asked)._replace(x=jnp.zeros((128, 1, 2))))
    with pytest.warns(UserWarning, match="source has changed"):
        predict = a_win().predictor(track=flat)
    np.testing.assert_allclose(predict(X[:, -1]), a_win().predictor()(X), atol=1e-6)
