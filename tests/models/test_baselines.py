"""`mlp`, `cnn`, `lstm`, `gated_conv` and `lru`, each against arithmetic done another way."""

import flax.linen as nn
import jax
import numpy as np
import pytest
from scipy.signal import correlate, lfilter
from scipy.special import expit

import bench
from bench.core import catalog
from bench.core.adapters import as_network
from bench.experiment.checks.contract import check_shapes
from bench.models import cnn, gated_conv, lru, lstm, mlp
from bench.models.transformer_tiny import TransformerTiny
from bench.parts.convolution import long_convolution
from tests.models.support import in_float64, normal, quick_jit, random_weights, run


def convolved(x, taps):
    return np.stack([np.convolve(*channel)[: len(x)] for channel in zip(x.T, taps.T, strict=True)], axis=1)


def affine(layer, x):
    return x @ layer["kernel"] + layer.get("bias", 0)


def test_the_mlp_agrees_with_numpy_at_each_position_alone():
    model, x = mlp.MLP(width=6, layers=1), normal(5, 3)
    weights = random_weights(model, x)
    params = weights.params
    for row, y in zip(x, run(model, weights, x).y, strict=True):
        stream = np.append(row, 1) @ params["embed"]["kernel"]
        normed = params["block0_norm"]["gain"] * stream / np.sqrt(np.mean(stream**2) + 1e-6)
        gate, value = np.split(affine(params["block0"]["up"], normed), 2)
        np.testing.assert_allclose(y, stream + affine(params["block0"]["down"], gate * expit(gate) * value))


def test_the_cnn_agrees_with_scipy_on_an_image():
    model, image = cnn.CNN(width=4, layers=2), normal(5, 6, 3)
    weights, maps = random_weights(model, image), image
    for depth, stride in enumerate((1, 2)):
        layer = weights.params[f"convolution{depth}"]
        kernels = np.moveaxis(layer["kernel"].reshape(3, 3, -1, 4), -1, 0)
        padded = np.pad(maps, [(1, 1), (1, 1), (0, 0)])
        whole = np.concatenate([correlate(padded, kernel, "valid") for kernel in kernels], axis=-1)
        maps = np.maximum(whole[::stride, ::stride] + layer["bias"], 0)
    expected = np.maximum(affine(weights.params["dense"], maps.ravel()), 0)
    np.testing.assert_allclose(run(model, weights, image).y, expected)


def test_the_lstm_agrees_with_that_of_flax():
    model, x = bench.recurrent(lstm.LSTMCell)(width=5), normal(7, 3)
    weights = random_weights(model, x)
    ours, theirs = weights.params, {}
    for at, gate in enumerate("ifgo"):
        columns = slice(5 * at, 5 * at + 5)
        theirs[f"i{gate}"] = {"kernel": ours["input"]["kernel"][:, columns]}
        theirs[f"h{gate}"] = {
            "kernel": ours["hidden"]["kernel"][:, columns],
            "bias": ours["input"]["bias"][columns] + (gate == "f"),
        }
    reference = nn.RNN(nn.LSTMCell(5, param_dtype=float))
    expected = in_float64(reference.apply, {"params": {"cell": theirs}}, x[None])[0]
    np.testing.assert_allclose(run(model, weights, x).y, expected, atol=1e-12)


def test_the_lru_agrees_with_a_complex_filter():
    model, x = lru.LinearRecurrence(), normal(40, 4)
    weights = random_weights(model, x)
    params = weights.params
    poles = np.exp(-np.exp(params["log_rate"]) + 1j * np.exp(params["log_phase"]))
    drive = x @ (params["in_real"]["kernel"] + 1j * params["in_imaginary"]["kernel"])
    states = [
        lfilter([np.sqrt(1 - abs(pole) ** 2)], [1, -pole], drive[:, at]) for at, pole in enumerate(poles)
    ]
    read = np.transpose(states) @ (params["out_real"]["kernel"] - 1j * params["out_imaginary"]["kernel"])
    np.testing.assert_allclose(run(model, weights, x).y, read.real + params["skip"] * x, atol=1e-12)


@pytest.mark.parametrize("length", [1, 7, 64, 65, 128, 300])
def test_the_long_convolution_agrees_with_numpy(length):
    x, taps = normal(length, 3), normal(length, 3, seed=8)
    np.testing.assert_allclose(in_float64(long_convolution, x, taps), convolved(x, taps), atol=1e-11)


def test_not_even_rounding_carries_the_future_through_the_long_convolution():
    x, taps = np.float32(normal(300, 3)), np.float32(normal(300, 3, seed=8))
    convolve = quick_jit(long_convolution)
    for first in (1, 63, 64, 100, 128, 257):
        changed = np.concatenate([x[:first], 1e6 * x[first:]])
        np.testing.assert_array_equal(convolve(changed, taps)[:first], convolve(x, taps)[:first])


def test_the_gated_convolution_agrees_with_numpy():
    model, x = gated_conv.GatedConvolution(), normal(70, 4)
    weights = random_weights(model, x)
    params = weights.params
    query, key, value = (
        convolved(affine(params[name], x), params[f"{name}_taps"]) for name in ("query", "key", "value")
    )
    taps = in_float64(lambda own: gated_conv.Filter(4).apply({"params": own}, 70, float), params["filter"])
    expected = affine(params["output"], query * convolved(key * value, taps))
    np.testing.assert_allclose(run(model, weights, x).y, expected, atol=1e-10)


def test_the_gated_convolution_runs_on_a_longer_sequence_and_reaches_its_start():
    model, x = gated_conv.GatedConv(width=8, layers=1), normal(150, 3)
    weights = random_weights(model, x[:20])
    whole = run(model, weights, x).y
    np.testing.assert_allclose(whole[:20], run(model, weights, x[:20]).y, atol=1e-10)
    x[0] += 1
    assert np.abs(run(model, weights, x).y[-1] - whole[-1]).max() > 1e-5


@pytest.mark.parametrize("model", [gated_conv.GatedConv, lru.LRU])
def test_all_but_the_mixer_starts_from_the_transformers_weights(model):
    ours, theirs = (
        quick_jit(as_network(build(width=8, layers=1)).init)(jax.random.key(3), np.zeros((4, 3), "f")).params
        for build in (model, TransformerTiny)
    )
    for name in ("embed", "block0_feed_forward"):
        jax.tree.map(np.testing.assert_array_equal, ours[name], theirs[name])


@pytest.mark.parametrize(("name", "setting"), [("mlp", "layers"), ("lstm", "width"), ("lru", "layers")])
def test_a_bad_value_is_refused_by_name(name, setting):
    clause = check_shapes(catalog.load_idea("model", name), catalog.load_track("dynamics")(), {setting: 0})
    assert not clause.passed
    assert f"{setting} must" in clause.message
