"""Searches over a JAX idea's file."""

import sys
from pathlib import Path

import numpy as np
import pytest

import bench
from tests.cli.script.support import REAL_PROCESSES
from tests.workflows.gate.support import swap

pytestmark = REAL_PROCESSES

IDEA = """\
import bench
from activation import act
from tests.support import layer

def model(width=8):
    linear = layer(width, squash=False)
    return bench.Model(linear.init, lambda params, x: act(linear.apply(params, x)))

idea = bench.Idea(model)
"""
BENT = "import jax.numpy as jnp\nact = jnp.abs\n"  # which fits the toy's square on every seed
TOY = ["init", "--idea", "mine.py", "track=toy.py", "model=linear"]


@pytest.fixture(autouse=True)
def idea(project, monkeypatch):
    Path("mine.py").write_text(IDEA)
    Path("activation.py").write_text("def act(x):\n    return x\n")
    Path("toy.py").write_text("from tests.support import TOY as track\n")
    monkeypatch.syspath_prepend(project)  # as `python -m bench` and a notebook do
    yield
    sys.modules.pop("activation", None)


def test_each_arm_runs_its_own_helper_in_vmapped_rounds_and_close_tunes_both(gate):
    gate(*TOY)
    Path("activation.py").write_text(BENT)
    __import__("activation")
    answer = gate("try")
    assert answer["change"] < 0 and (answer["runs"] - 4) % 16 == 0 and "validation" in answer["metric"]
    Path("activation.py").write_text("def act(x):\n    return 0 * x\n")
    assert gate("try", status=3)["runs"] == 4
    report = gate("close", "--out", "../closed")
    assert report["practical_verdict"] == "helps" and report["gate"]["closing"]["surviving"] > 0.5
    assert "pairedbench-copies" not in Path("../closed/bench_report.json").read_text()


@pytest.mark.parametrize(
    ("file", "old", "new", "expected"),
    [
        ("activation.py", "return x", "return x.absent", "project/activation.py:2"),
        ("mine.py", "idea =", "idea ==", "mine.py"),
        ("mine.py", "import bench", "while True: pass", "had not finished"),
    ],
)
def test_a_broken_idea_is_a_crash(gate, file, old, new, expected):
    gate(*TOY)
    swap(old, new, file)
    answer = gate("try", "--timeout", "2" if "while" in new else "600", status=4)
    assert expected in answer["reason"] + answer["output"] and "copies" not in answer["output"]


def test_an_edited_helper_that_both_arms_would_share_is_refused(gate):
    swap("from activation import act\n", "", "mine.py")
    swap("act(", "__import__('activation').act(", "mine.py")
    gate(*TOY)
    Path("activation.py").write_text(BENT)
    assert "top of the file" in gate("try", status=4)["output"]


def test_an_edit_to_the_track_is_a_change_of_data(gate):
    gate(*TOY)
    Path("toy.py").write_text(
        "import dataclasses, jax\nfrom tests.support import TOY\n"
        "easier = lambda *given: jax.tree.map(lambda each: each / 2, TOY.generate(*given))\n"
        "track = dataclasses.replace(TOY, generate=easier)\n"
    )
    assert "the track or its data" in gate("try", status=2)


def test_a_training_idea_takes_the_baselines_model():
    source = "import bench, optax\nidea = bench.Idea(optimizer=lambda lr: optax.adam(lr))\n"
    Path("mine.py").write_text(source)
    gate = bench.Gate().init(idea="mine.py", track="toy.py", baseline={"name": "mlp", "width": 8})
    assert gate.try_edit(files={"mine.py": source.replace("(lr))", "(lr * 1e-6))")}).code == "behind"


def test_on_fixed_data_a_win_must_hold_over_the_examples_too():
    """The edit wins on every seed, but 8 test examples cannot show that it would on others."""
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, (400, 1)).astype("float32")
    test = np.array([[-2], [2], [0], [0.1], [-0.1], [1.9], [-1.9], [0.05]], "float32")
    np.savez("rows.npz", x=x, y=np.cos(x[:, 0]), test=test, test_y=np.r_[np.cos(test[:6, 0]), 9, 9])
    Path("toy.py").write_text(
        "import bench, numpy\nrows = numpy.load('rows.npz')\n"
        "track = bench.Track.from_arrays(rows['x'], rows['y'], test=(rows['test'], rows['test_y']))\n"
    )
    gate = bench.Gate().init(idea="mine.py", track="toy.py")
    answer = gate.try_edit(files={"activation.py": "act = abs\n"})
    assert answer.change < 0 and (answer.decision, answer.code) == ("discard", "examples")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--idea", "symplectic"], "file"),
        ([*TOY[1:], "judge=steps"], "judge=steps"),
        ([*TOY[1:], "protocol=v1"], "validation"),
        ([*TOY[1:], "--jobs", "2"], "for a program"),
        (["--idea", "mine.py", "suite=physics"], "suite"),
    ],
)
def test_bad_input_names_its_cause(gate, options, cause):
    assert cause in gate("init", *options, status=2)
