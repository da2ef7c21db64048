"""The library's signatures, on models whose answers are known in closed form."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import bench
from bench import signatures as library
from bench.signatures import NotMeasurable
from bench.signatures import probe as probe_module
from tests.models.support import failing, in_float64, measured, normal, probed

SHEAR = np.array([[0.5, 2.0], [0.0, -0.8]])
ROTATION = np.array([[0.6, -0.8], [0.8, 0.6]])


def linear(matrix):
    """h' = matrix h + the first features of x."""

    class Cell(nn.Module):
        width: int = len(matrix)

        @nn.compact
        def __call__(self, state, x):
            turned, push = matrix @ state, x[: self.width]
            self.sow("intermediates", "work", turned @ push + push @ push / 2)
            self.sow("intermediates", "before", state)
            self.sow("intermediates", "turned", turned)
            return turned + push

    return bench.Idea(bench.recurrent(Cell))


def function(apply):
    return bench.Idea(lambda: bench.Model(lambda key, x: {}, lambda params, x: apply(x)))


def test_jacobian_signatures_of_a_linear_cell_are_those_of_its_matrix():
    signatures = [
        library.log_det(),
        library.jacobian_norm(),
        library.spectral_radius(),
        library.symplecticity(),
    ]
    # In two dimensions JᵀΩJ = Ω det J.
    expected = [-np.log(0.4), np.linalg.norm(SHEAR, 2), 0.8, 1.4]
    assert list(measured(linear(SHEAR), signatures).values()) == pytest.approx(expected, rel=1e-9)


def test_sensitivity_at_a_lag_is_the_readout_of_that_power():
    def read_first(params):
        return {**params, "head": {"kernel": np.array([[1.0], [0.0]]), "bias": np.zeros(1)}}

    signatures = [library.sensitivity(lags) for lags in (0, 3, slice(2, None), slice(1, 3))]
    values = measured(linear(SHEAR), [*signatures, library.input_jacobian_norm()], edit=read_first)
    rows = np.array([np.linalg.matrix_power(SHEAR, lag)[0] for lag in range(6)])
    assert values == pytest.approx(
        {
            "sensitivity at lag 0": 1,
            "sensitivity at lag 3": np.linalg.norm(rows[3]),
            "sensitivity at lags 2 on": np.linalg.norm(rows[2:]),
            "sensitivity at lags 1 to 2": np.linalg.norm(rows[1:3]),
            "input Jacobian norm": np.linalg.norm(rows),
        }
    )


@pytest.mark.parametrize("lags", [-1, 1.5, slice(-2, None), slice(0, 4, 2)])
def test_a_lag_that_is_no_count_is_refused(lags):
    with pytest.raises(bench.InputError, match="lag"):
        library.sensitivity(lags)


def squared_length(name):
    return lambda probe: (probe.intermediates(name) ** 2).sum(-1)


INVARIANTS = [
    library.log_det(),
    library.symplecticity(),
    library.jacobian_norm(high=1 + 1e-9),
    library.spectral_radius(high=1 + 1e-9),
    library.energy_balance("work"),
    library.unforced_energy(),
    library.conservation(squared_length("before"), squared_length("turned")),
    library.invertibility(lambda turned: turned @ ROTATION, "before", "turned"),
]


def test_a_rotation_passes_every_invariant_and_a_slight_stretch_none():
    assert failing(linear(ROTATION), INVARIANTS) == set()
    assert failing(linear(1.001 * ROTATION), INVARIANTS) == {signature.name for signature in INVARIANTS}


def test_energy_gains_of_a_doubling_cell():
    def read(probe):
        return (
            probe.states,
            library.energy_balance().measure(probe),
            library.unforced_energy(steps=2).measure(probe),
        )

    states, forced, unforced = probed(linear(np.array([[2.0]])), read, length=2)
    first, second = normal(4, 2, 3)[:, :, 0].T
    last = 2 * first + second
    np.testing.assert_allclose(states[..., 0].T, [0 * first, first, last])
    np.testing.assert_allclose(forced.T, [first**2 / 2, (last**2 - first**2) / 2])
    np.testing.assert_allclose(unforced.T, [1.5 * last**2, 6 * last**2])


def test_unit_norm_and_recorded_report_the_worst_element():
    signatures = [library.unit_norm(), library.recorded(lambda probe: probe.outputs, low=0, name="least")]
    x = normal(4, 6, 3)
    expected = {"unit-norm error": np.abs(np.linalg.norm(x, axis=-1) - 1).max(), "least": x.min()}
    assert measured(function(lambda x: x), signatures) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("apply", "is_causal"),
    [
        (lambda x: x.cumsum(0), True),
        (lambda x: x - x.mean(0), False),
        (lambda x: x.at[-2].add(x[-1]), False),
        (lambda x: x + jax.lax.stop_gradient(jnp.roll(x, -1, 0) > 0), False),
    ],
)
def test_causality_sees_leaks_with_and_without_a_derivative(apply, is_causal):
    assert (not failing(function(apply), [library.causality()], length=20)) == is_causal


@pytest.mark.parametrize("most_forward", [0, 512])
def test_a_jacobian_that_is_not_the_maps_own_becomes_nan(monkeypatch, most_forward):
    monkeypatch.setattr(probe_module, "MOST_FORWARD_INPUTS", most_forward)

    def both(points):
        maps = jnp.sin, lambda x: x + jax.lax.stop_gradient(x)
        return [probe_module.checked_jacobians(one, points) for one in maps]

    points = normal(3, 2)
    honest, hidden = in_float64(both, points)
    np.testing.assert_allclose(honest, np.cos(points)[:, None] * np.eye(2))
    assert np.isnan(hidden).all()


@pytest.mark.parametrize(
    ("idea", "signature", "reason"),
    [
        (function(jnp.tanh), library.log_det(), "no transition"),
        (function(jnp.tanh), library.unforced_energy(), "no transition"),
        (function(jnp.tanh), library.sensitivity(6), "length 6"),
        (linear(np.eye(3)), library.symplecticity(), "odd size"),
        (linear(SHEAR), library.recorded("gate"), "it sows .*work"),
    ],
)
def test_what_a_model_lacks_is_named(idea, signature, reason):
    with pytest.raises(NotMeasurable, match=reason):
        measured(idea, [signature])
