import flax.linen as nn
import numpy as np
import pytest
from scipy.special import expit

from bench.models import port_hamiltonian
from bench.models.port_hamiltonian import idea
from bench.signatures import jacobian_norm, spectral_radius
from tests.models.support import failing, measured, probed

SKEW, UNFORCED, FORCED, BALANCE = (signature.name for signature in idea.signatures)


def system_matrix(params):
    turn, zero = np.diag(params["frequency"]), np.zeros((2, 2))
    return np.block([[zero, turn], [-turn, zero]]) - np.diag(np.logaddexp(0, params["friction"]))


@pytest.mark.parametrize("dt", [0.1, 20.0])
def test_the_midpoint_rule_is_passive_at_any_step(dt):
    assert failing(idea, width=4, dt=dt) == set()


def test_euler_gains_energy_that_nothing_supplied():
    assert failing(idea, width=4, dt=0.1, **idea.ablation) == {FORCED, BALANCE}
    assert UNFORCED in failing(idea, width=4, dt=4.0, **idea.ablation)


def test_a_structure_matrix_that_is_not_skew_does_work(monkeypatch):
    skew = port_hamiltonian.skew
    monkeypatch.setattr(
        port_hamiltonian, "skew", lambda frequency, state: skew(frequency, state) + state / 10
    )
    assert SKEW in failing(idea, width=4)


def test_negative_friction_fails_passivity(monkeypatch):
    monkeypatch.setattr(nn, "softplus", lambda x: 0 * x - 0.1)
    assert failing(idea, width=4) == {UNFORCED, FORCED}


def test_the_claim_of_version_1_cannot_hold():
    values = measured(idea, idea.v1.signatures, width=4, **idea.v1.fixed)
    assert not idea.v1.signatures[0].holds(values["max_step_energy_increase"])
    assert values["energy_first_mean"] == 0 < values["energy_last_mean"]


def test_states_equal_the_dense_implicit_midpoint_rule():
    params, x, states = probed(
        idea, lambda probe: (probe.params, probe.inputs, probe.states), width=4, dt=0.7
    )
    port, half = params["port"]["kernel"], 0.35 * system_matrix(params)
    hidden = x @ port[:-1] + port[-1]
    drive = (hidden * expit(hidden) - port[-1] * expit(port[-1])) @ params["gain"]["kernel"]
    known = states[:, :-1] @ (np.eye(4) + half).T + 0.7 * drive
    np.testing.assert_allclose(states[:, 1:], known @ np.linalg.inv(np.eye(4) - half).T, atol=1e-12)


def test_eulers_norm_and_radius_are_those_of_its_matrix():
    def read(probe):
        return probe.params, jacobian_norm().measure(probe), spectral_radius().measure(probe)

    params, norm, radius = probed(idea, read, width=4, dt=1.5, integrator="euler")
    step = np.eye(4) + 1.5 * system_matrix(params)
    np.testing.assert_allclose(norm, np.linalg.norm(step, 2))
    np.testing.assert_allclose(radius, np.abs(np.linalg.eigvals(step)).max())
