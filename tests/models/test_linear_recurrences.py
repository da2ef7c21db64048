"""`mamba2`, `gated_deltanet` and `min_gru`, each against its equations as a plain loop in NumPy."""

from dataclasses import replace
from functools import partial

import jax
import numpy as np
import pytest
from scipy.signal import lfilter
from scipy.special import expit

from bench import InputError
from bench.experiment.backends.jax.request import make_plan
from bench.experiment.backends.jax.variants import ablated
from bench.models import gated_deltanet, mamba2, min_gru
from bench.models.gated_deltanet import GatedDeltaNet
from bench.parts.matrix_memory import CHUNK, linear_attention
from tests.models.support import failing, in_float64, normal, quick_jit, random_weights, run


def recurrence(q, k, v, alpha, beta):
    """For one head. Gives the outputs, and the eigenvalues of each transition."""
    state, outputs, eigenvalues = np.zeros((v.shape[1], k.shape[1])), [], []
    for q_t, k_t, v_t, alpha_t, beta_t in zip(q, k, v, alpha, beta, strict=True):
        transition = alpha_t * (np.eye(len(k_t)) - beta_t * np.outer(k_t, k_t))
        state = state @ transition + np.outer(v_t, k_t)
        outputs.append(state @ q_t)
        eigenvalues.append(np.linalg.eigvalsh(transition))
    return np.array(outputs), np.array(eigenvalues)


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def silu(x):
    return x * expit(x)


def normed(x, gain):
    return gain * x / np.sqrt(np.mean(x**2, -1, keepdims=True) + 1e-6)


def convolved(layer, x):
    channels = [lfilter(taps, [1], each) for taps, each in zip(layer["taps"].T, x.T, strict=True)]
    return np.transpose(channels) + layer.get("bias", 0)


def filtered(params, name, x):
    return silu(convolved(params[f"{name}_convolution"], x @ params[name]["kernel"]))


def step_and_decay(params, x):
    step = np.logaddexp(0, x @ params["step"]["kernel"] + params["decay"]["bias"])
    return step, np.exp(-step * np.exp(params["decay"]["log_rate"]))


def arguments(length):
    q, k, v = (normal(2, length, 3, seed=seed) for seed in range(3))
    return q, unit(k), v, np.tanh(3 * normal(2, length, seed=3)), 2 * expit(normal(2, length, seed=4))


@pytest.mark.parametrize("delta", [False, True])
@pytest.mark.parametrize("length", [1, 13, 2 * CHUNK + 5])
def test_the_chunked_form_is_the_recurrence(length, delta):
    *given, beta = arguments(length)
    expected = [recurrence(*head)[0] for head in zip(*given, delta * beta, strict=True)]
    np.testing.assert_allclose(
        in_float64(linear_attention, *given, beta if delta else None), expected, atol=1e-11
    )


def test_its_gradient_agrees_with_finite_differences():
    given = arguments(CHUNK + 3)
    directions = [normal(*array.shape, seed=9) for array in given]

    def total(shift):
        q, k, v, alpha, beta = (array + shift * way for array, way in zip(given, directions, strict=True))
        return sum(np.sum(recurrence(*head)[0] ** 2) for head in zip(q, k, v, alpha, beta, strict=True))

    gradients = in_float64(jax.grad(lambda arrays: (linear_attention(*arrays) ** 2).sum()), given)
    slope = sum(map(np.vdot, gradients, directions))
    assert slope == pytest.approx((total(1e-6) - total(-1e-6)) / 2e-6, rel=1e-6)


@pytest.mark.parametrize(("alpha", "beta"), [(-1.0, None), (1.0, 2.0)])
def test_a_state_that_flips_at_every_step_stays_exact_in_float32(alpha, beta):
    ones = np.ones((1, 300, 1), "f")
    y = quick_jit(linear_attention)(ones, ones, ones, alpha * ones[..., 0], beta and beta * ones[..., 0])
    np.testing.assert_array_equal(y.ravel(), np.arange(1, 301) % 2)


@pytest.mark.parametrize("negative", [False, True])
def test_mamba2_follows_its_equations(negative):
    model, u = mamba2.Mamba2Mixer(heads=2, state=3, negative=negative), normal(9, 4)
    weights = random_weights(model, u)
    params = weights.params
    x, write, read = (filtered(params, name, u) for name in ("x", "write", "read"))
    steps, decays = step_and_decay(params, u)
    decays = 2 * decays - 1 if negative else decays
    heads = [
        recurrence(read, write, step[:, None] * own, decay, 0 * step)[0] + skip * own
        for own, step, decay, skip in zip(np.hsplit(x, 2), steps.T, decays.T, params["skip"], strict=True)
    ]
    gated = normed(np.hstack(heads) * silu(u @ params["gate"]["kernel"]), params["norm"]["gain"])
    output = run(model, weights, u)
    np.testing.assert_allclose(output.y, gated @ params["output"]["kernel"], atol=1e-10)
    np.testing.assert_allclose(output.intermediates["eigenvalues"][0], decays)


@pytest.mark.parametrize(("delta", "negative"), [(True, False), (True, True), (False, False)])
def test_gated_deltanet_follows_its_equations(delta, negative):
    model, x = gated_deltanet.GatedDeltaRule(1, delta, negative), normal(9, 2)
    weights = random_weights(model, x)
    params = weights.params
    q, k, v = (filtered(params, name, x) for name in ("query", "key", "value"))
    alpha, beta = step_and_decay(params, x)[1], (1 + negative) * expit(x @ params["beta"]["kernel"])
    y, eigenvalues = recurrence(unit(q) / 2**0.5, unit(k), beta * v, alpha[:, 0], delta * beta[:, 0])
    gated = normed(y, params["norm"]["gain"]) * silu(x @ params["gate"]["kernel"])
    output = run(model, weights, x)
    np.testing.assert_allclose(output.y, gated @ params["output"]["kernel"], atol=1e-10)
    np.testing.assert_allclose(np.sort(output.intermediates["eigenvalues"][0]), eigenvalues, atol=1e-12)


@pytest.mark.parametrize("scan", [min_gru.sequential, min_gru.parallel])
def test_min_gru_follows_its_equations(scan, monkeypatch):
    for name in ("sequential", "parallel"):
        monkeypatch.setattr(min_gru, name, scan)
    model, x = min_gru.MinGRUMixer(), normal(11, 3)
    weights = random_weights(model, x)
    params, hidden, states = weights.params, 0, []
    for u in convolved(params["convolution"], x):
        gate = expit(u @ params["gate"]["kernel"] + params["bias"])
        hidden = (1 - gate) * hidden + gate * (
            u @ params["candidate"]["kernel"] + params["candidate"]["bias"]
        )
        states.append(hidden @ params["output"]["kernel"] + params["output"]["bias"])
    np.testing.assert_allclose(run(model, weights, x).y, states, atol=1e-12)


@pytest.mark.parametrize(
    ("name", "options", "switch", "signature"),
    [
        ("mamba2", {}, "selective", "range of an eigenvalue over inputs"),
        ("min_gru", {}, "selective", "range of an eigenvalue over inputs"),
        ("gated_deltanet", {}, "delta", "largest fraction of a value erased"),
        ("mamba2", {"negative": True}, "negative", "least eigenvalue"),
        ("gated_deltanet", {"negative": True}, "negative", "least eigenvalue"),
    ],
)
def test_the_claim_follows_the_setting_and_its_ablation_fails_it(name, options, switch, signature):
    idea = make_plan({"name": name, "width": 8, "layers": 1, **options}, "dynamics").idea
    assert idea.ablation == {switch: False}
    assert failing(idea, spread=0.8, **idea.fixed) == set()
    assert failing(idea, spread=0.8, **ablated(idea).fixed) == {signature}


NEGATIVE = {"name": "gated_deltanet", "negative": True}


@pytest.mark.parametrize(
    ("idea", "options", "switch"),
    [
        ("gated_deltanet", {"sweep": {"idea": {"negative": [True]}}}, "negative"),
        (replace(gated_deltanet.idea, build=partial(GatedDeltaNet, negative=True)), {}, "negative"),
        (NEGATIVE, {"baseline": "gated_deltanet"}, "negative"),
        (NEGATIVE, {"baseline": {**NEGATIVE, "name": "mamba2"}}, "negative"),
        (NEGATIVE, {"baseline": {**NEGATIVE, "delta": False}}, "delta"),
        (replace(gated_deltanet.idea, fixed={"negative": True}, ablation={"heads": 1}), {}, "heads"),
    ],
)
def test_the_claim_is_what_sets_the_arms_apart_unless_the_user_states_one(idea, options, switch):
    assert list(make_plan(idea, "parity", **options).idea.ablation) == [switch]


def test_a_switch_that_decides_the_claim_cannot_be_tuned():
    with pytest.raises(InputError, match="negative decides which mechanism mamba2 claims"):
        make_plan("mamba2", "parity", sweep={"idea": {"negative": [False, True]}})
