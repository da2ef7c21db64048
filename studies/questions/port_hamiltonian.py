"""What earns `port_hamiltonian` its win, and where do its integrators stop being stable?"""

import dataclasses
import functools
from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

import bench
from bench.core.text import number
from bench.core.types import PyTree
from bench.models.port_hamiltonian import PortHamiltonianCell, idea
from bench.models.rnn_small import GRUCell
from bench.parts.blocks import Embed, silu
from bench.parts.layers import Linear
from bench.signatures.invariants import half_squared_norm
from bench.stats.paired import compare_paired
from bench.training.runtime import numerics

from .saved import Saved, chosen
from .tables import AGAINST, against, ratio, table

FEATURES = 3  # of `dynamics`
UNFORCED_STEPS = 10_000
DOUBLINGS = 30  # near its bound a mode grows by a millionth a step, so the long run takes 2³⁰ of them
DIRECTIONS = 90  # of the start, in the plane of each pair
# From a seed's two bounds on dt, by the norm and by the spectral radius, to a step size to try.
STEP_SIZES: dict[str, Callable[[float, float], float]] = {
    "0.5 × the norm's bound": lambda norm, radius: 0.5 * norm,
    "0.98 × the norm's bound": lambda norm, radius: 0.98 * norm,
    "1.02 × the norm's bound": lambda norm, radius: 1.02 * norm,
    "0.98 × the radius's bound": lambda norm, radius: 0.98 * radius,
    "1.02 × the radius's bound": lambda norm, radius: 1.02 * radius,
    "2 × the radius's bound": lambda norm, radius: 2 * radius,
    "100 × the radius's bound": lambda norm, radius: 100 * radius,
}


class Forgetful(PortHamiltonianCell):
    """Starts every step from rest, which leaves a network on each position alone."""

    def __call__(self, state: Array, x: Array) -> tuple[Array, Array]:
        return super().__call__(jnp.zeros_like(state), x)


class LinearPort(PortHamiltonianCell):
    def drive(self, x: Array, size: int) -> Array:
        return Linear(size, use_bias=False, name="gain")(x)


class PortThenGRU(nn.Module):
    """The baseline's cell, behind the idea's input layer."""

    width: int = 64

    @nn.compact
    def __call__(self, state: Array, x: Array) -> Array:
        port = Embed(2 * self.width)
        drive = Linear(self.width, use_bias=False)(silu(port(x)) - silu(port(jnp.zeros_like(x))))
        return GRUCell(self.width)(state, drive)


def ablation(saved: Saved) -> str:
    whole = saved.standard("shared", idea.name).to_dict()
    bare = dataclasses.replace(idea, signatures=())
    variants = {
        "euler": dataclasses.replace(bare, fixed=idea.ablation),
        "no_memory": dataclasses.replace(bare, build=bench.recurrent(Forgetful)),
        "linear_input": dataclasses.replace(bare, build=bench.recurrent(LinearPort)),
        # At this width it has about the idea's parameters.
        "gru_with_input_layer": bench.Idea(bench.recurrent(PortThenGRU), fixed={"width": 40}),
    }
    contents = {"whole": whole} | {
        name: saved.run(f"{idea.name}/ablation/{name}", variant, "dynamics", match="none").to_dict()
        for name, variant in variants.items()
    }

    def against_whole(content: dict) -> dict:
        return compare_paired(whole["idea"]["per_seed"], content["idea"]["per_seed"]).to_dict()

    rows = (
        [
            name,
            f"{content['idea']['params']:,}",
            number(content["idea"]["mean"]),
            ratio(content["comparison"]),
            *against(None if content is whole else against_whole(content)),
        ]
        for name, content in contents.items()
    )
    title = "Variants on `dynamics`, with shared tuning; the last three columns are against the whole idea"
    return table(title, ["Variant", "Parameters", "MSE", "Over `rnn_small`'s", *AGAINST], rows)


def system_matrix(params: PyTree) -> np.ndarray:
    """S - R."""
    turn = np.diag(params["frequency"])
    return np.block([[0 * turn, turn], [-turn, 0 * turn]]) - np.diag(np.logaddexp(0, params["friction"]))


def euler_bounds(system: np.ndarray) -> tuple[float, float]:
    """The greatest dt at which I + dt A has a norm of at most 1, and a spectral radius of at most 1."""
    # |h + dt A h|² ≤ |h|² for all h, exactly when dt AᵀA ≤ -(A + Aᵀ).
    growth = np.linalg.eigvals(np.linalg.solve(-(system + system.T), system.T @ system)).real
    poles = np.linalg.eigvals(system)
    return 1 / growth.max(), (-2 * poles.real / np.abs(poles) ** 2).min()


def unforced_step(params: PyTree, dt: Array, integrator: str, state: Array) -> Array:
    cell = PortHamiltonianCell(len(state), dt, integrator)
    return cell.apply({"params": params}, state, jnp.zeros(FEATURES, state.dtype))[0]


@functools.partial(jax.jit, static_argnums=(2, 3))
def log_growths(params: PyTree, dt: Array, integrator: str, steps: int) -> Array:
    """The logarithm of the factor by which each step multiplies the energy, from a random state."""

    def step(state: Array, _: None) -> tuple[Array, Array]:
        state = unforced_step(params, dt, integrator, state)
        # The map is linear, so rescaling changes no factor, and keeps the state within range.
        return state / jnp.linalg.norm(state), jnp.log(state @ state)

    start = jax.random.normal(jax.random.key(0), params["friction"].shape)
    return jax.lax.scan(step, start / jnp.linalg.norm(start), length=steps)[1]


@functools.partial(jax.jit, static_argnums=2)
def can_expand(params: PyTree, dt: Array, integrator: str) -> Array:
    """Whether one step adds energy to any of many states. Pairs do not interact, so each is tried alone."""
    angles, pairs = jnp.pi * jnp.arange(DIRECTIONS) / DIRECTIONS, jnp.eye(len(params["frequency"]))
    starts = jnp.kron(jnp.stack([jnp.cos(angles), jnp.sin(angles)], axis=1), pairs)
    after = jax.vmap(functools.partial(unforced_step, params, dt, integrator))(starts)
    return (half_squared_norm(after) > half_squared_norm(starts)).any()


@functools.partial(jax.jit, static_argnums=2)
def blows_up(params: PyTree, dt: Array, integrator: str) -> Array:
    """Whether the model's own step, composed with itself again and again, is still growing at the end."""

    def double(power: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], Array]:
        matrix, log_size = power
        size = jnp.linalg.norm(matrix @ matrix)
        log_size = 2 * log_size + jnp.log(size)
        return (matrix @ matrix / size, log_size), log_size

    step = jax.vmap(functools.partial(unforced_step, params, dt, integrator))(
        jnp.eye(len(params["friction"]))
    )
    log_sizes = jax.lax.scan(double, (step, jnp.zeros(())), length=DOUBLINGS)[1]
    return log_sizes[-1] > log_sizes[-2]


def stability(params: PyTree, dt: float) -> list[bool]:
    """Euler's rule expands: predicted, observed. It blows up: predicted, observed. Midpoint does either."""
    system = system_matrix(params)
    euler = np.eye(len(system)) + dt * system
    findings = (
        np.linalg.norm(euler, 2) > 1,
        can_expand(params, dt, "euler"),
        np.abs(np.linalg.eigvals(euler)).max() > 1,
        blows_up(params, dt, "euler"),
        can_expand(params, dt, "midpoint") or blows_up(params, dt, "midpoint"),
    )
    return list(map(bool, findings))


def trained(report: bench.Report) -> list[PyTree]:
    seeds = report.to_dict()["protocol"]["seeds"]
    return [
        jax.tree.map(lambda leaf: leaf.astype(float), report.weights(seed=seed)["params"]["model"])
        for seed in seeds
    ]


def unforced(saved: Saved) -> str:
    def row(protocol: str, integrator: str) -> list[str]:
        report = saved.standard(protocol, idea.name)
        dt = chosen(report, "dt")["dt"]
        with numerics(float64=True):
            logs = np.array(
                [log_growths(params, dt, integrator, UNFORCED_STEPS) for params in trained(report)]
            )
        decades = logs.sum(1) / np.log(10)
        return [
            f"`{protocol}`",
            f"{integrator}, {dt:g}",
            f"{(logs > 0).any(1).sum()}/{len(logs)}",
            f"{np.exp(logs.max()):.4f}",
            f"{decades.min():+,.0f} to {decades.max():+,.0f}",
        ]

    rows = saved.measured(
        f"{idea.name}/unforced",
        lambda: [row(protocol, rule) for protocol in ("shared", "v1") for rule in ("midpoint", "euler")],
    )
    header = ["Trained under", "Rule, dt", "Seeds that ever gain", "Greatest factor", "log₁₀ of the energy"]
    return table(f"{UNFORCED_STEPS:,} steps without input, from a random state of energy 1", header, rows)


def step_sizes(saved: Saved) -> str:
    models = trained(saved.standard("shared", idea.name))
    bounds = np.array([euler_bounds(system_matrix(params)) for params in models])

    def row(name: str) -> list[object]:
        with numerics(float64=True):
            found = [
                stability(params, STEP_SIZES[name](*own)) for params, own in zip(models, bounds, strict=True)
            ]
        return [name, *np.sum(found, axis=0).tolist()]

    rows = saved.measured(f"{idea.name}/step_sizes", lambda: list(map(row, STEP_SIZES)))
    norm, radius = (f"{number(column.min())} to {number(column.max())}" for column in bounds.T)
    title = f"Seeds, of {len(models)}. The bound on dt is {norm} by the norm, and {radius} by the radius"
    header = [
        "dt",
        "Euler expands: predicted",
        "observed",
        "Blows up: predicted",
        "observed",
        "Midpoint: either",
    ]
    return table(title, header, rows)


QUESTIONS = (ablation, unforced, step_sizes)
