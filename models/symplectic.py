"""A recurrence that follows a learned Hamiltonian, so it neither shrinks nor inflates its state space.

The state is (q, p), and H(q, p, x) = T(p) + V(q, x), with

    T(p)    = Σ a_i log cosh(A p + c)_i
    V(q, x) = Σ b_i log cosh(B q + U x + d)_i

Each input drives `substeps` leapfrog steps of size ε = `step`:

    q ← q + ε/2 ∇T(p)      p ← p - ε ∇V(q, x)      q ← q + ε/2 ∇T(p)

Each of the three is a shear along a gradient, so the transition is symplectic for any weights.
At width 64 its parameter count is within 3% of `rnn_small`'s.
"""

from collections.abc import Callable

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

import bench
from bench.parts import Linear, Replay, require_choice, require_count, require_size, uniform


class SymplecticCell(nn.Module):
    width: int = 64  # q and p have half each
    step: float = 0.12
    substeps: int = 1
    integrator: str = "leapfrog"  # "euler" follows the same Hamiltonian, and is not symplectic

    def __post_init__(self) -> None:
        require_size("step", self.step)
        require_count("substeps", self.substeps)
        require_choice("integrator", self.integrator, ("leapfrog", "euler"))
        super().__post_init__()

    @nn.compact
    def __call__(self, state: Array, x: Array) -> Array:
        q, p = jnp.split(state, 2)
        units = 3 * self.width
        velocity = self.gradient("kinetic", len(p), self.param("offset", nn.initializers.zeros, (units,)))
        force = self.gradient("potential", len(q), Linear(units, name="drive")(x))
        for _ in range(self.substeps):
            if self.integrator == "euler":
                q, p = q + self.step * velocity(p), p - self.step * force(q)
            else:
                q = q + self.step / 2 * velocity(p)
                p = p - self.step * force(q)
                q = q + self.step / 2 * velocity(p)
        return jnp.concatenate([q, p])

    def gradient(self, name: str, size: int, shift: Array) -> Callable[[Array], Array]:
        """The gradient of Σ gain_i log cosh(z kernel + shift)_i by z."""
        kernel = self.param(f"{name}_kernel", uniform(size**-0.5), (size, len(shift)))
        gain = self.param(f"{name}_gain", nn.initializers.ones, shift.shape)
        return lambda z: jnp.tanh(z @ kernel + shift) @ (kernel * gain).T

    def initialize_carry(self, key: Array, input_shape: tuple[int, ...]) -> Array:
        require_count("width", self.width, least=2)
        return jnp.zeros(self.width // 2 * 2)


idea = bench.Idea(
    bench.recurrent(SymplecticCell),
    name="symplectic",
    grid={"step": [0.25, 0.5, 1.0]},
    traced=["step"],
    claim="The transition keeps phase-space volume and the symplectic form.",
    signatures=[
        bench.signatures.log_det(high=1e-6),
        # A unit determinant alone does not make a map symplectic.
        bench.signatures.symplecticity(high=1e-6),
        bench.signatures.input_jacobian_norm(),
    ],
    ablation={"integrator": "euler"},
    justification={"dynamics": "A pendulum is a Hamiltonian system, apart from its damping and its drive."},
    v1=Replay(learning_rates=(0.001, 0.003, 0.005), fixed={"step": 0.12}),
)
