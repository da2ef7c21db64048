"""The hooks of `Attention` and `TransformerTiny`, tied weights, and a track's size of model."""

import functools
import runpy
from dataclasses import replace

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax.traverse_util import flatten_dict

import bench
from bench.experiment.backends.jax.request import make_plan, track_of
from bench.experiment.backends.jax.variants import ablated
from bench.experiment.checks.contract import check_shapes
from bench.experiment.controls.ablations import only_difference
from bench.experiment.fingerprint.identity import arm_hash
from bench.experiment.tuning.space import space_for
from bench.models.transformer_tiny import TransformerTiny
from bench.parts import Attention, Linear
from bench.training.predictor import assemble
from tests.support import ROOT

X, KEY = np.random.default_rng(0).normal(size=(5, 3)).astype("float32"), jax.random.key(0)
SMALL = {"width": 8, "heads": 2}
IDLE = {
    "qk": lambda q, k: (q, k),
    "logits": lambda x: x,
    "weights": lambda logits: jax.nn.softmax(logits),
    "values": lambda inputs: inputs,
    "mixed": lambda x: x,
}
EXAMPLES = sorted((ROOT / "examples/transformers").glob("*.py"))
RECALL = track_of("recall")


def hooked(**hooks):
    return functools.partial(TransformerTiny, attention=functools.partial(Attention, **hooks))


def start_of(plan, arm):
    return space_for(arm, plan.backend.sweep).start


def test_hooks_that_do_nothing_give_the_baselines_very_program():
    idea = bench.Idea(functools.partial(hooked(**IDLE), residual=lambda stream, update: stream + update))
    plan = make_plan(idea, "recall", cache=False)
    ours, theirs = (arm_hash(plan, arm, start_of(plan, arm)) for arm in (plan.idea, plan.baseline))
    assert ours and ours == theirs


def test_each_hook_acts_where_it_says():
    layer = functools.partial(Attention, heads=1)
    params = layer().init(KEY, X)
    kernels = {name: np.asarray(each["kernel"]) for name, each in params["params"].items()}
    values = (X @ kernels["inputs"])[:, 6:]
    past_mean = np.cumsum(values, 0) / np.arange(1, 6)[:, None]
    cases = [
        ({"qk": lambda q, k: (0 * q, k)}, past_mean),
        ({"logits": lambda logits: 0 * logits + 7}, past_mean),
        ({"weights": lambda logits: jnp.isfinite(logits) * 1.0}, np.cumsum(values, 0)),
        ({"values": jnp.ones_like}, np.ones((5, 3))),
        ({"mixed": lambda mixed, inputs: inputs[None]}, X),
    ]
    for hooks, mixed in cases:
        np.testing.assert_allclose(layer(**hooks).apply(params, X), mixed @ kernels["output"], atol=1e-5)


def test_a_hooks_weights_join_the_baselines_which_start_the_same():
    def learned(x):
        return x + Linear(x.shape[-1])(x)

    model = hooked(values=learned, mixed=nn.LayerNorm)(
        **SMALL, residual=lambda stream, update: learned(update)
    )
    ours, theirs = (flatten_dict(each.init(KEY, X)["params"]) for each in (model, TransformerTiny(**SMALL)))
    assert len(ours) == len(theirs) + 2 * (2 + 2 + 2 * 2)
    assert all(np.array_equal(ours[path], leaf) for path, leaf in theirs.items())


def test_parts_and_hooks_know_their_layer_and_share_one_dict_for_a_pass():
    seen = []

    def hook(values, layer, layers, shared):
        seen.append((layer, layers, shared.get("count", 0)))
        return values

    class Counter(nn.Module):
        shared: dict

        def __call__(self, x):
            self.shared["count"] = self.shared.get("count", 0) + 1
            return x

    model = hooked(values=hook)(**SMALL, layers=3, feed_forward=Counter)
    for _ in range(2):
        jax.eval_shape(model.init, KEY, X)
    assert seen == [(0, 3, 0), (1, 3, 1), (2, 3, 2)] * 2


def scaled(values, factor=1.0):
    return factor * values


@pytest.mark.parametrize(
    "idea",
    [
        {"name": "mine", "build": hooked(values=scaled), "grid": {"attention.values.factor": [2.0, 3.0]}},
        {"build": hooked(values=scaled), "fixed": {"attention": {"values": {"factor": 3.0}}}},
        {"build": TransformerTiny, "fixed": {"attention.values": scaled, "attention.values.factor": 3.0}},
    ],
)
def test_a_hooks_arguments_are_hyperparameters(idea):
    idea = bench.Idea(**idea, ablation={"attention.values": None})
    setting = {**idea.fixed, "attention.values.factor": 3.0}
    assert idea.call("build", setting).attention().values(2) == 6
    assert ablated(idea).call("build", setting | idea.all_off).attention().values is None


def test_an_unknown_argument_of_a_hook_is_named():
    with pytest.raises(bench.InputError, match=r"Did you mean 'attention\.values\.factor'"):
        bench.Idea(hooked(values=scaled), fixed={"attention.values.facto": 1.0})


@pytest.mark.parametrize("name", IDLE)
def test_a_hook_of_the_wrong_shape_is_refused_at_its_line(name):
    def wrong(*arrays):
        return arrays[0][0]

    clause = check_shapes(bench.Idea(hooked(**{name: wrong})), RECALL)
    assert not clause.passed and f"{name}_hook" in clause.message
    assert f"test_hooks.py:{wrong.__code__.co_firstlineno}" in clause.message


@pytest.mark.slow
def test_a_hook_that_looks_at_the_future_is_refused_at_its_line():
    def centred(values):
        return values - values.mean(1, keepdims=True)

    checkup = bench.check(bench.Idea(hooked(values=centred), fixed=SMALL), "recall")
    assert not checkup and "FAIL  causality" in str(checkup)
    assert f"test_hooks.py:{centred.__code__.co_firstlineno}" in str(checkup)


def test_tied_weights_read_out_through_the_embedding():
    plan = make_plan(bench.Idea(tied=True), "recall")
    tied, free = (assemble(arm, start_of(plan, arm), RECALL) for arm in (plan.idea, plan.baseline))
    tokens = jnp.arange(6)
    weights, theirs = (jax.jit(each.init)(KEY, tokens) for each in (tied, free))
    assert "kernel" not in weights.params["head"]
    jax.tree.map(np.testing.assert_array_equal, weights.params["model"], theirs.params["model"])
    theirs.params["head"]["kernel"] = theirs.params["encoder"]["table"].T / np.sqrt(3 * 32)
    predictions = (
        jax.jit(each.predict)(own, tokens[None]) for each, own in ((tied, weights), (free, theirs))
    )
    np.testing.assert_allclose(*predictions, atol=1e-5)
    assert list(only_difference(plan, {})) == ["tied"] and not only_difference(plan, {})["tied"]


def test_a_training_idea_keeps_the_baselines_tying():
    plan = make_plan(bench.Idea(ema=0.9), "recall", baseline=bench.Idea(TransformerTiny, tied=True))
    assert plan.idea.fixed["tied"] and plan.baseline.fixed["tied"]


@pytest.mark.parametrize(
    "edit",
    [{"tied": True}, {"fixed": {"attention.scale": 1.0}}, {"grid": {"attention.values": [scaled, abs]}}],
)
def test_every_kind_of_edit_meets_the_model_that_it_edits(edit):
    assert make_plan(bench.Idea(TransformerTiny, **edit), "dynamics").baseline.name == "transformer_tiny"


def test_flaxs_dropout_is_a_hook():
    assert check_shapes(bench.Idea(hooked(values=functools.partial(nn.Dropout, 0.1))), RECALL).passed


def test_a_hook_is_refused_where_it_would_not_get_what_it_names():
    def wrapped(x):
        return Attention(values=lambda values, shared: values)(x)

    message = check_shapes(bench.Idea(TransformerTiny, fixed={"attention": wrapped}), RECALL).message
    assert "'shared'" in message and "test_hooks.py" in message


def test_tying_needs_tokens():
    plan = make_plan(bench.Idea(tied=True), "dynamics")
    assert "track of tokens" in check_shapes(plan.idea, plan.backend.track).message


def test_a_tracks_size_reaches_both_arms_unless_one_sets_its_own():
    track = replace(RECALL, model_size={"width": 16, "layers": 3, "heads": 2})

    def sizes(idea, **options):
        plan = make_plan(idea, track, **options)
        return [tuple(map(start_of(plan, arm).get, track.model_size)) for arm in (plan.idea, plan.baseline)]

    assert sizes(bench.Idea(hooked(values=scaled))) == [(16, 3, 2)] * 2
    assert sizes(bench.Idea(tied=True), baseline={"layers": 1}) == [(16, 1, 2)] * 2
    assert sizes({"name": "min_gru", "width": 8}) == [(8, 3, None), (16, 3, 2)]


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_an_example_has_at_most_15_lines_and_builds_with_its_ablation(path):
    idea = runpy.run_path(str(path))["idea"]
    assert len(path.read_text(encoding="utf-8").splitlines()) <= 15
    assert make_plan(idea, "dynamics").baseline.name == "transformer_tiny"
    assert (clause := check_shapes(idea, RECALL, idea.all_off)).passed and idea.all_off, clause.message
