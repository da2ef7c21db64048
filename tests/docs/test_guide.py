"""The guide's code is what is tested here, so the two cannot drift apart."""

import functools
import importlib.util
import re
import shlex
import sys
import types
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import bench
from bench import parts
from bench.cli import arguments
from bench.cli.config import composed
from bench.cli.main import COMMANDS, main
from bench.core.identities import identities_of
from bench.experiment.backends.jax.request import make_plan
from bench.experiment.checks.contract import check_shapes, check_signatures
from bench.models.transformer_tiny import TransformerTiny
from bench.signatures import Probe
from bench.signatures.compiled import CompiledSignatures
from bench.training.predictor import assemble
from tests.support import CURVED, ROOT, SETTING, TOY, trainer_for

GUIDE = (ROOT / "bench/guide.md").read_text(encoding="utf-8")


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", GUIDE, re.MULTILINE | re.DOTALL)


@functools.cache
def idea_of(block):
    """A block's idea, run after the first block, against a small baseline."""
    module = sys.modules["guide_example"] = types.ModuleType("guide_example")
    exec(blocks("python")[0] + block.join("\n\n"), vars(module))
    return make_plan(module.idea, TOY, baseline=CURVED).idea


def example(words):
    (block,) = [block for block in blocks("python") if words in block]
    return idea_of(block)


def untrained(idea):
    """A probe of random weights, for a claim that holds by construction."""
    predictor, draw = assemble(idea, {}, TOY), np.random.default_rng(0).normal
    x = jnp.array(draw(size=(2, 3, 2)))
    shapes = jax.eval_shape(predictor.init, jax.random.key(0), x[0])
    return Probe(predictor, jax.tree.map(lambda leaf: jnp.array(draw(size=leaf.shape)), shapes), x, {}, {})


def trained(idea, **setting):
    """One trained seed, and its signatures' values."""
    setting = {**SETTING, **setting}
    with trainer_for(idea) as trainer:
        instrument = CompiledSignatures(
            idea.signatures, trainer.programs(setting), trainer.data, trainer.runtime
        )
        ((lane,),) = trainer.train([setting], [0])
        examples = trainer.data.examples(0, "validation")
        return lane, instrument.measure(trainer.lane(setting, 0), lane.weights, lane.diagnostics, examples)


@pytest.mark.parametrize("block", blocks("python"), ids=range(len(blocks("python"))))
def test_every_example_builds(block):
    if "import equinox" in block and not importlib.util.find_spec("equinox"):
        pytest.skip("Equinox is not installed")
    idea = idea_of(block)
    clauses = [check_shapes(idea, TOY, idea.ablation)]
    clauses += [check_signatures(idea, TOY)] if idea.signatures else []
    assert [clause.message for clause in clauses if not clause.passed] == []
    assert False not in (identities_of(idea) or {}).values()


def test_the_commands_and_the_config_are_understood(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    new, check, *runs = (shlex.split(line, comments=True)[3:] for line in blocks("sh")[0].splitlines())
    assert main(new) == 0
    assert check[0] in COMMANDS
    for words in runs:
        assert composed(arguments.parse(words).combinations()[0])["idea"] == {"name": check[1]}
    (tmp_path / "conf/idea").mkdir(parents=True)
    (tmp_path / "conf/idea/wide.yaml").write_text(blocks("yaml")[0])
    assert main(["new", "models/mine"]) == 0
    assert composed({"idea": "wide"}, tmp_path / "conf")["idea"] == {"name": "models/mine.py", "width": 128}


def test_the_tables_name_all_of_the_library_and_the_probe():
    public = {*bench.signatures.__all__, *(name for name in vars(Probe) if name[0] != "_")}
    assert {name for name in public if name.islower() and f"`{name}" not in GUIDE} == set()


def test_the_guide_names_every_public_part():
    assert [name for name in (*parts.__all__, *parts.references.__all__) if f"`{name}`" not in GUIDE] == []


def test_a_cell_contracts_as_its_norm_demands():
    idea = example("spectral_radius")
    radii = jax.jit(lambda: idea.signatures[0].measure(untrained(idea)))()
    kernel = untrained(idea).params["kernel"]
    assert 0 < radii.min() <= radii.max() <= np.linalg.norm(kernel, 2) / (1 + np.linalg.norm(kernel))


def test_a_signature_of_ones_own_tells_its_model_from_another():
    idea = example('"unit norm"')
    signature = idea.signatures[0]
    assert signature.holds(signature.worst(signature.measure(untrained(idea))))
    assert not signature.holds(signature.worst(signature.measure(untrained(CURVED))))


def test_a_swapped_part_leaves_the_other_initial_weights_alone():
    small, x = {"width": 8, "layers": 1}, np.ones((3, 2), np.float32)
    models = example("my_attention").call("build", small), TransformerTiny(**small)
    ours, theirs = jax.jit(lambda key: [model.init(key, x)["params"] for model in models])(jax.random.key(0))
    assert set(theirs) - set(ours) == {"block0_attention"}
    jax.tree.map(np.testing.assert_array_equal, ours, {name: theirs[name] for name in ours})


def test_a_signature_reads_the_steps_of_another_optimiser():
    largest = bench.Signature("update", lambda probe: probe.diagnostics["update_norm"].max())
    lane, measured = trained(replace(example("optax.lion"), signatures=[largest]))
    # Lion moves every parameter by the rate, apart from a slight weight decay.
    count = sum(leaf.size for leaf in jax.tree.leaves(lane.weights.params))
    assert measured[0] == pytest.approx(SETTING["lr"] * count**0.5, rel=0.01)


def test_a_schedule_a_loss_and_a_projection_act_together():
    idea = example("cool_down")
    lane, measured = trained(idea, strength=100.0)
    assert idea.signatures[0].holds(measured[0])
    assert np.abs(lane.weights.params["model"]).max() < 0.1  # they start anywhere in [-1, 1]
