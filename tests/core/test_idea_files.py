"""What an idea's file is called in a report, and what counts as an edit to it."""

import sys

import numpy as np
import pytest

from bench.core import catalog
from bench.experiment.backends.jax.request import make_plan
from bench.experiment.fingerprint.source_hashes import object_hashes
from tests.support import LINEAR, TOY

HEADER = """\
from functools import partial
import bench, flax.linen as nn, optax
from bench.models.transformer_tiny import TransformerTiny
class Mine(nn.Module):
    act: object = nn.relu
def build(width=4): ...
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    return tmp_path


def written(folder, text):
    (folder / "sketch.py").write_text(text)
    return str(folder / "sketch.py")


@pytest.mark.parametrize(
    ("arguments", "name", "former"),
    [
        ("build", "sketch", "build"),
        ("build, name='build'", "build", ""),
        ("optimizer=lambda lr: optax.sgd(lr)", "sketch", "idea"),
        ("partial(Mine, act=nn.tanh)", "Mine", "Mine"),
        ("bench.recurrent(Mine)", "Mine", "Mine"),
        ("partial(TransformerTiny, attention=Mine, heads=2)", "Mine", "TransformerTiny"),
        ("TransformerTiny, fixed={'norm': Mine, 'attention': build}", "Mine+build", "TransformerTiny"),
        ("partial(TransformerTiny, norm=lambda x: x)", "sketch", "TransformerTiny"),
    ],
)
def test_an_idea_gets_a_telling_name(arguments, name, former, folder):
    idea = catalog.load_idea("idea", written(folder, f"{HEADER}idea = bench.Idea({arguments})"))
    assert (idea.name, idea.former_name) == (name, former)


def test_an_edit_to_a_helper_or_to_its_array_is_seen_in_one_process(folder):
    helper = f"import numpy\nTABLE = numpy.load({str(folder / 'table.npy')!r})\nGAIN = "
    path = written(
        folder, "import bench, _parts\nidea = bench.Idea(lambda: _parts.GAIN * _parts.TABLE.sum())"
    )

    def seen():
        plan = make_plan(path, TOY, baseline=LINEAR)
        return plan.idea.build(), object_hashes(plan)["idea_imports"]

    np.save(folder / "table.npy", [1, 2])
    (folder / "_parts.py").write_text(helper + "1")
    first, again = seen(), seen()
    np.save(folder / "table.npy", [1, 2, 4])
    reloaded = seen()
    (folder / "_parts.py").write_text(helper + "2")
    values, hashes = zip(first, reloaded, seen(), strict=True)
    assert (first, values, len(set(hashes))) == (again, (3, 7, 14), 3)


def test_an_edit_to_a_helper_that_only_a_signature_calls_is_seen(folder):
    claim = "signatures=[bench.Signature('size', lambda probe: _parts.GAIN, high=1)]"
    path = written(folder, f"{HEADER}import _parts\nidea = bench.Idea(TransformerTiny, {claim})")

    def seen(gain):
        (folder / "_parts.py").write_text(f"GAIN = {gain}")
        return object_hashes(make_plan(path, TOY, baseline=LINEAR))["idea_imports"]

    assert seen(1) != seen(20)


def test_a_file_that_stands_alone_has_no_further_hash(folder):
    plan = make_plan(written(folder, f"{HEADER}idea = bench.Idea(Mine)"), "parity", baseline="mlp")
    assert object_hashes(plan) == {}
