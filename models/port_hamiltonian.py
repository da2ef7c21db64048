"""A linear recurrence that can store and lose energy, but gains only what its input supplies.

    dh/dt = (S - R) h + G u(x)      H = |h|² / 2      y = h + silu(W h)

S is skew-symmetric: it turns pairs (q, p) of the state, each at its own frequency. R is diagonal, and
positive through softplus. u is a hidden layer with u(0) = 0, so a zero input leaves the state unforced.
A step is h' = h + dt · dh/dt at a point m. The implicit midpoint rule takes m = (h + h') / 2, and then

    H' - H = dt (mᵀ G u - mᵀ R m)

exactly. Euler's rule takes m = h, and adds dt² |dh/dt|² / 2 to that.
"""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

import bench
from bench.parts import Embed, Linear, Replay, require_choice, require_count, require_size, silu
from bench.signatures import Probe, conservation, energy_balance, recorded, unforced_energy


class PortHamiltonianCell(nn.Module):
    width: int = 64
    dt: float = 1.0
    integrator: str = "midpoint"

    def __post_init__(self) -> None:
        require_count("width", self.width, least=2)
        require_size("dt", self.dt)
        require_choice("integrator", self.integrator, ("midpoint", "euler"))
        super().__post_init__()

    @nn.compact
    def __call__(self, state: Array, x: Array) -> tuple[Array, Array]:
        pairs = len(state) // 2
        frequency = self.param("frequency", lambda key: jnp.linspace(2.0, 0.0, pairs))
        # Memories from less than a step to hundreds of steps.
        friction = nn.softplus(self.param("friction", lambda key: jnp.tile(jnp.linspace(-4, 4, pairs), 2)))
        drive = self.drive(x, len(state))

        point = state
        if self.integrator == "midpoint":
            # (I + dt/2 (R - S)) m = h + dt/2 G u, which is a 2 × 2 system for each pair.
            known, diagonal = state + self.dt / 2 * drive, 1 + self.dt / 2 * friction
            opposite, turn = jnp.roll(diagonal, pairs), self.dt / 2 * frequency
            point = (opposite * known + skew(turn, known)) / (diagonal * opposite + jnp.tile(turn**2, 2))
        turning = skew(frequency, point)
        self.sow("intermediates", "skew_power", point @ turning)
        self.sow("intermediates", "power", point @ drive)
        self.sow("intermediates", "supplied", self.dt * point @ drive)
        self.sow("intermediates", "dissipated", self.dt * point @ (friction * point))
        state = state + self.dt * (turning - friction * point + drive)
        return state, state + silu(Linear(len(state), name="output")(state))

    def drive(self, x: Array, size: int) -> Array:
        """The input's term in the equation, G u(x)."""
        port = Embed(2 * self.width, name="port")
        return Linear(size, use_bias=False, name="gain")(silu(port(x)) - silu(port(jnp.zeros_like(x))))

    def initialize_carry(self, key: Array, input_shape: tuple[int, ...]) -> Array:
        return jnp.zeros(self.width // 2 * 2)


def skew(frequency: Array, state: Array) -> Array:
    q, p = jnp.split(state, 2)
    return jnp.concatenate([frequency * p, -frequency * q])


def energy(probe: Probe) -> Array:
    return (probe.states**2).sum(-1) / 2


idea = bench.Idea(
    bench.recurrent(PortHamiltonianCell),
    name="port_hamiltonian",
    grid={"dt": [0.5, 1.0, 2.0]},
    traced=["dt"],
    claim="The state is passive: its energy rises by no more than the input supplies, and never unforced.",
    signatures=[
        recorded("skew_power", low=-1e-9, high=1e-9, name="power of the skew part"),
        unforced_energy(),
        energy_balance("supplied"),
        conservation(
            lambda probe: jnp.diff(energy(probe)),
            lambda probe: (probe.intermediates("supplied") - probe.intermediates("dissipated"))[:, 0],
            name="energy unaccounted for",
        ),
    ],
    ablation={"integrator": "euler"},
    justification={"dynamics": "A damped, driven pendulum is a port-Hamiltonian system."},
    v1=Replay(
        learning_rates=(0.001, 0.003, 0.009),
        fixed={"integrator": "euler", "dt": 0.1},
        # This cannot hold: the state starts at zero, and the input pumps energy in.
        claim="The energy of the forced state never rises.",
        signatures=[
            energy_balance(name="max_step_energy_increase"),
            bench.Signature("energy_first_mean", lambda probe: energy(probe)[:, 0]),
            bench.Signature("energy_last_mean", lambda probe: energy(probe)[:, -1]),
            recorded("power", name="mean_continuous_power"),
        ],
    ),
)
