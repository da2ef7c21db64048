"""The study of `port_hamiltonian`'s step size, on one pair whose bounds are worked out on paper."""

import jax
import numpy as np
import pytest

from bench.models.port_hamiltonian import PortHamiltonianCell
from bench.training.runtime import numerics
from studies.questions.port_hamiltonian import euler_bounds, log_growths, stability, system_matrix
from tests.models.support import random_like


def pair(frequency, frictions):
    shapes = jax.eval_shape(PortHamiltonianCell(2).init, jax.random.key(0), np.zeros(2), np.zeros(3))
    own = {"frequency": np.array([frequency]), "friction": np.log(np.expm1(frictions))}
    return random_like(shapes["params"]) | own


# A = [[-1, 2], [-2, -3]] has the poles -2 ± i√3, so the radius is 1 at dt = 4/7. The norm is 1 where
# det(-(A + Aᵀ) - dt AᵀA) = 49 dt² - 56 dt + 12 = 0, which is first at dt = 2/7.
NORM_BOUND, RADIUS_BOUND = 2 / 7, 4 / 7


def test_the_bounds_are_those_worked_out_on_paper():
    system = system_matrix(pair(2.0, [1.0, 3.0]))
    np.testing.assert_allclose(euler_bounds(system), (NORM_BOUND, RADIUS_BOUND))


@pytest.mark.parametrize(
    ("dt", "expands", "blows_up"),
    [
        (0.99 * NORM_BOUND, False, False),
        (1.01 * NORM_BOUND, True, False),
        (0.99 * RADIUS_BOUND, True, False),
        (1.01 * RADIUS_BOUND, True, True),
    ],
)
def test_euler_expands_past_one_bound_and_blows_up_past_the_other(dt, expands, blows_up):
    with numerics(float64=True):
        assert stability(pair(2.0, [1.0, 3.0]), dt) == [expands, expands, blows_up, blows_up, False]


@pytest.mark.parametrize(("integrator", "factor"), [("euler", 1.25), ("midpoint", 0.8125 / 1.8125)])
def test_with_equal_frictions_each_step_scales_the_energy_by_the_poles_factor(integrator, factor):
    # With z = dt (-1 + 2i) at dt = 1/2, the factors are |1 + z|² and |1 + z/2|² / |1 - z/2|².
    with numerics(float64=True):
        np.testing.assert_allclose(np.exp(log_growths(pair(2.0, [1.0, 1.0]), 0.5, integrator, 3)), factor)
