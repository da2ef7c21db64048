"""Every model and track that the catalog finds keeps the contract, and each clause can fail."""

import functools
import inspect
import itertools

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import bench
from bench.core import catalog
from bench.experiment.checks.contract import check_contract, check_shapes
from tests.support import ROOT

CLAUSES = [
    "shapes",
    "determinism",
    "finite gradients",
    "causality",
    "vmapped equals looped",
    "the loss falls",
]
MODELS = list(catalog.files("model"))


def needs_options(name):
    parameters = inspect.signature(catalog.load_track(name)).parameters.values()
    return any(parameter.default is parameter.empty for parameter in parameters)


SAMPLES = {
    "series": {"path": ROOT / "tests/data/series/sample.csv", "target": "level", "inputs": "inflow"},
    "table": {"path": ROOT / "tests/data/table/loans.csv", "target": "default"},
    "text": {"path": ROOT / "bench/guide.md"},
}
TRACKS = [name for name in catalog.files("track") if name in SAMPLES or not needs_options(name)]


@functools.cache
def track_named(name):
    return catalog.load_track(name)(**SAMPLES.get(name, {}))


# A model meets a track only through (time, features), so no test takes all pairs: a new model or track
# adds a few cases. Each model is run in full on one track in turn and on one with the other kind of input,
# real numbers or tokens. Each track is traced.
RUN = [
    (model, track)
    for model, in_turn in zip(MODELS, itertools.cycle(TRACKS))
    for track in (in_turn, "dynamics" if track_named(in_turn).encoder else "parity")
]
TRACED = [
    (MODELS[at % len(MODELS)], TRACKS[-1 - at % len(TRACKS)]) for at in range(max(map(len, (MODELS, TRACKS))))
]


def failures(idea, track, setting=None):
    return {clause.name: clause for clause in check_contract(idea, track, setting) if not clause.passed}


@pytest.mark.slow
@pytest.mark.parametrize(("model", "track"), RUN)
def test_the_contract_holds(model, track):
    clauses = check_contract(catalog.load_idea("model", model), track_named(track))
    assert [clause for clause in clauses if not clause.passed] == []
    # One vector for the whole example has no position that could read a later one.
    is_one_vector = model in ("linear", "nlinear") and not track_named(track).needs_causality
    expected = [name for name in CLAUSES if name != "causality" or not is_one_vector]
    assert [clause.name for clause in clauses] == expected


@pytest.mark.parametrize(("model", "track"), TRACED)
def test_each_model_and_each_track_fit_an_odd_width(model, track):
    clause = check_shapes(catalog.load_idea("model", model), track_named(track), {"width": 13})
    assert clause.passed, clause.message


@pytest.mark.slow
@pytest.mark.parametrize("model", MODELS)
def test_every_model_and_its_ablation_fit_the_longest_sequence(model):
    idea = catalog.load_idea("model", model)
    clause = check_shapes(idea, catalog.load_track("sequence")(length=8192), idea.ablation)
    assert clause.passed, clause.message


def test_every_idea_with_a_claim_declares_an_ablation():
    claimed = [idea for name in MODELS if (idea := catalog.load_idea("idea", name)).claim]
    assert claimed
    assert [idea.name for idea in claimed if not idea.ablation] == []


def toy(change=lambda y: y, start=lambda: 0.0, **options):
    def init(key, x):
        return {"kernel": jnp.sin(jnp.arange(x.shape[1] * 16.0)).reshape(-1, 16) + start()}

    model = bench.Model(init, lambda params, x: change(x @ params["kernel"]))
    return bench.Idea(lambda: model, name="toy", **options)


class AlwaysDropping(nn.Module):
    @nn.compact
    def __call__(self, x):
        y = x @ self.param("kernel", lambda key: jnp.eye(x.shape[1], 16))
        return y.at[:, 0].set(nn.Dropout(0.5, deterministic=False)(y[:, 0]))


NUMPY = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("idea", "clause", "advice"),
    [
        (toy(lambda y: y[1:]), "shapes", "any width"),
        (toy(lambda y: y @ y), "shapes", "test_contract.py"),
        (toy(start=NUMPY.random), "determinism", "not from NumPy"),
        (toy(lambda y: y - y.mean(0)), "causality", "over time"),
        (bench.Idea(AlwaysDropping), "vmapped equals looped", "only while training"),
        (toy(optimizer=lambda lr: optax.chain(optax.adam(lr), optax.scale(-1))), "the loss falls", "sign"),
        (toy(jnp.round), "the loss falls", "No gradient reaches"),
    ],
)
def test_a_broken_model_fails_its_own_clause_alone(idea, clause, advice):
    failed = failures(idea, track_named("dynamics"))
    assert list(failed) == [clause]
    assert advice in failed[clause].message
    assert failed[clause].required == (clause != "causality")


def test_a_gradient_that_is_not_finite_is_traced_to_its_parameter():
    failed = failures(toy(lambda y: y + jnp.sqrt(0 * y)), track_named("dynamics"))
    assert list(failed) == ["finite gradients", "the loss falls"]
    assert "for model/kernel." in failed["finite gradients"].message


def test_reading_the_future_bars_a_model_where_every_position_is_scored():
    checkup = bench.check(toy(lambda y: y - y.mean(0)), "parity")
    (failed,) = (clause for clause in checkup.clauses if not clause.passed)
    assert (failed.name, checkup.passed) == ("causality", False)
    closed = failed.message.partition("Closed to it: ")[2].split(", ")
    assert {"mqar", "parity", "recall", "text"} <= set(closed)
    assert not {"compression", "dynamics"} & set(closed)
