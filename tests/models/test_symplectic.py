import dataclasses

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.integrate import solve_ivp

import bench
from bench.models.symplectic import SymplecticCell, idea
from tests.models.support import failing, normal, random_weights, run

VOLUME, FORM = "|log det J|", "max |JᵀΩJ - Ω|"


@pytest.mark.parametrize("substeps", [1, 3])
def test_signatures_hold(substeps):
    assert failing(idea, width=6, step=0.5, substeps=substeps) == set()


def test_the_euler_ablation_fails_both():
    assert failing(idea, width=6, step=0.5, **idea.ablation) == {VOLUME, FORM}


def test_keeping_volume_is_not_enough():
    class Squeezed(nn.Module):
        width: int = 4

        @nn.compact
        def __call__(self, state, x):
            return SymplecticCell(self.width)(state, x) * jnp.array([2, 0.5, 1, 1])

    squeezed = bench.Idea(bench.recurrent(Squeezed), signatures=idea.signatures)
    assert failing(squeezed) == {FORM}


def test_substeps_converge_on_hamiltons_equations_at_second_order():
    x = normal(1, 3)
    cell = SymplecticCell(width=4)
    weights = random_weights(idea.build(width=4), x)
    p = weights.params

    def flow(time, state):
        shift = x[0] @ p["drive"]["kernel"] + p["drive"]["bias"]
        velocity = p["kinetic_kernel"] @ (
            p["kinetic_gain"] * np.tanh(state[2:] @ p["kinetic_kernel"] + p["offset"])
        )
        force = p["potential_kernel"] @ (
            p["potential_gain"] * np.tanh(state[:2] @ p["potential_kernel"] + shift)
        )
        return np.concatenate([velocity, -force])

    exact = solve_ivp(flow, (0, 1), np.zeros(4), rtol=1e-11, atol=1e-12).y[:, -1]

    def error(substeps):
        stepped = dataclasses.replace(cell, step=1 / substeps, substeps=substeps)
        return np.linalg.norm(run(bench.recurrent(lambda: stepped)(), weights, x).y[0] - exact)

    assert error(3) / error(6) == pytest.approx(4, rel=0.05)
