import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from bench.models import mealy
from bench.models.mealy import SCANS, Mealy, coupling, idea
from bench.parts.carrier import carry
from studies.questions.reversible import activation_bytes
from tests.models.support import failing, in_float64, normal, random_like, random_weights, run

CONSERVED, INVERTIBLE, ACTIVE, _ = (signature.name for signature in idea.signatures)
TABLE = {(0, 0): (0, 0), (0, 1): (1, 0), (1, 0): (0, 1), (1, 1): (2, 0), (2, 0): (1, 1), (2, 1): (2, 1)}


def by_table(bits, load):
    outs = []
    for bit in bits:
        load, out = TABLE[load, bit]
        outs.append(out)
    return outs, load


@pytest.mark.parametrize("scan", SCANS)
def test_each_scan_follows_the_table_on_every_string_from_every_load(scan):
    cases = list(itertools.product(itertools.product((0, 1), repeat=7), range(3)))
    bits, loads = (np.array(column, float) for column in zip(*cases, strict=True))
    outs, final = in_float64(lambda *given: carry(*given, scan), bits.T, loads)
    assert list(zip(outs.T.tolist(), final.tolist(), strict=True)) == [by_table(*case) for case in cases]


@pytest.mark.parametrize("scan", SCANS)
def test_the_derivative_by_a_bit_is_the_effect_of_flipping_it(scan):
    bits = [1, 0, 1, 1, 1, 0]
    jacobian = in_float64(jax.jacrev(lambda bits: carry(bits, scan=scan)[0]), np.array(bits, float))
    for at in range(len(bits)):
        high, low = (by_table([*bits[:at], bit, *bits[at + 1 :]], 0)[0] for bit in (1, 0))
        np.testing.assert_array_equal(jacobian[:, at], np.subtract(high, low))


def test_identities_and_signatures_hold():
    identities = idea.identities()
    assert identities["local_bijective"] is identities["local_conservative"] is True
    assert identities["local_conservation_errors"] == [0] * 6
    assert failing(idea, width=8) == set()


def test_a_carrier_that_drops_ones_fails(monkeypatch):
    def leaky(bits, load=0, scan="sequential"):
        out, load = carry(bits, load, scan)
        return out * (1 - bits), load

    monkeypatch.setattr(mealy, "carry", leaky)
    identities = idea.identities()
    assert identities["local_bijective"] is identities["local_conservative"] is False
    assert failing(idea, width=8) == {CONSERVED, INVERTIBLE}


def test_an_idle_mixer_conserves_but_is_not_confirmed(monkeypatch):
    monkeypatch.setattr(mealy, "carry", lambda bits, load=0, scan=None: (bits, 0 * bits[0] + load))
    assert failing(idea, width=8) == {ACTIVE}


def test_the_mixer_is_the_only_path_along_time():
    x = normal(6, 3)
    weights = random_weights(Mealy(8), x)
    pasts = np.stack([x, np.vstack([-x[:-1], x[-1:]])])

    def last_outputs(**setting):
        return in_float64(
            jax.vmap(lambda x: Mealy(8, **setting).apply({"params": weights.params}, x)[-1]), pasts
        )

    assert not np.allclose(*last_outputs())
    np.testing.assert_array_equal(*last_outputs(**idea.ablation))


def test_training_changes_the_gradient_and_not_the_output():
    x = normal(6, 3)
    weights = random_weights(Mealy(8), x)
    trained = run(Mealy(8, reversible=True), weights, x, training=True)
    np.testing.assert_allclose(trained.y, run(Mealy(8), weights, x).y, atol=1e-12)


def test_reversible_gradients_equal_plain_autodiff_over_a_batch():
    x = normal(3, 6, 3)
    params = random_weights(Mealy(8, layers=4), x[0]).params

    def gradients(reversible):
        def loss(params, x, scale):
            model = Mealy(8, layers=4, scale=scale, reversible=reversible)
            return jnp.sin(jax.vmap(lambda one: model.apply({"params": params}, one, training=True))(x)).sum()

        return jax.tree.leaves(in_float64(jax.grad(loss, (0, 1, 2)), params, x, 0.7))

    for rebuilt, plain in zip(gradients(True), gradients(False), strict=True):
        assert np.abs(plain).max() > 0.01
        np.testing.assert_allclose(rebuilt, plain, atol=1e-10)


def test_the_inverse_restores_the_input_and_every_bit():
    stack, halves = coupling("sequential", training=False), tuple(normal(2, 6, 4))
    layers = random_like({name: np.empty((3, 4, 4)) for name in ("read", "write", "up", "down")})
    layers["bias"] = normal(3, 4)

    def there_and_back(layers, halves):
        output, record = stack.forward(layers, halves)
        return record, *stack.inverse(layers, output)

    record, restored, rebuilt = in_float64(there_and_back, layers, halves)
    np.testing.assert_allclose(restored, halves, atol=1e-12)
    np.testing.assert_array_equal(rebuilt["bits_in"], record["bits_in"])


@pytest.mark.slow
def test_the_compiled_steps_memory_is_flat_in_depth_only_when_reversible():
    # On sequences this short, gradients kept per example and layer would outweigh the activations.
    def growth(reversible):
        shallow, deep = (
            activation_bytes(layers, reversible, width=16, length=8, batch_size=256) for layers in (2, 16)
        )
        return deep / shallow

    assert growth(reversible=True) < 1.2
    assert growth(reversible=False) > 3
