"""Tokens as nodes of a graph whose edges have a state, refined by feedback from all earlier edges.

Each pair j ≤ i has an edge e_ij, which starts from a code of the lag i - j. With the same weights,
`rounds` times:

    s_i  = the mean of all edges that end at or before i              (the nonlocal feedback)
    e_ij ← (1 - damping) e_ij + damping · tanh(A h_i + B h_j + C s_i + code(i - j))
    h_i  ← h_i + MLP(h_i, Σ_j softmax_j(w · e_ij - log(1 + i - j)) e_ij)

Pairs further apart than `reach` have no edge, so the cost of a long sequence is linear in its length.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

import bench
from bench.parts import Embed, Linear, Replay, by_lag, require_count, require_size, silu
from bench.signatures import Probe, TooShort, sensitivity

LAG_SCALES = 2.0 ** np.arange(-1, 7)  # the code of a lag is exp(-lag / scale), projected


class EdgeFeedback(nn.Module):
    width: int = 48  # a node's size; an edge has a quarter of it
    rounds: int = 2
    damping: float = 0.5
    reach: int = 128
    pooling: bool = True

    def __post_init__(self) -> None:
        require_count("rounds", self.rounds)
        require_count("reach", self.reach)
        require_size("damping", self.damping)
        if not isinstance(self.damping, jax.Array) and self.damping > 1:
            raise bench.InputError(f"damping is a fraction of an edge, so at most 1, not {self.damping}.")
        super().__post_init__()

    @nn.compact
    def __call__(self, x: Array) -> Array:
        size = max(self.width // 4, 1)
        ends, feedback = Linear(2 * size, name="ends"), Linear(size, use_bias=False, name="feedback")
        up, down = Linear(2 * self.width, name="up"), Linear(self.width, name="down")
        score = self.param("score", nn.initializers.zeros, (size,))

        # Edges are laid out as (lag, later end, feature).
        lags = np.arange(min(self.reach + 1, len(x)))[:, None]
        exists = lags <= jnp.arange(len(x))
        prior = jnp.where(exists, -jnp.log1p(lags).astype(x.dtype), -jnp.inf)
        decays = jnp.asarray(np.exp(-lags / LAG_SCALES), x.dtype)
        code = Linear(size, use_bias=False, name="code")(decays)[:, None]

        nodes, edges = Embed(self.width, name="embed")(x), jnp.tanh(code) * exists[..., None]
        for _ in range(self.rounds):
            later, earlier = jnp.split(ends(nodes), 2, axis=-1)
            if self.pooling:
                later = later + feedback(edges.sum(0).cumsum(0) / exists.sum(0).cumsum()[:, None])
            proposal = jnp.tanh(later + by_lag(earlier, len(lags)) + code) * exists[..., None]
            edges = edges + self.damping * (proposal - edges)
            weights = jax.nn.softmax((edges * score).sum(-1) + prior, axis=0)
            message = (weights[..., None] * edges).sum(0)
            nodes = nodes + down(silu(up(jnp.concatenate([nodes, message], axis=-1))))
        return nodes


def beyond_local_reach(probe: Probe) -> Array:
    """The sensitivity to inputs that edges between neighbours, at one token a round, could not reach."""
    rounds = probe.hyperparameters.get("rounds", EdgeFeedback.rounds)
    if probe.inputs.shape[1] <= rounds + 1:
        raise TooShort(f"{rounds} rounds between neighbours span the whole sequence")
    return jnp.asarray(sensitivity(slice(rounds + 1, None)).measure(probe))


idea = bench.Idea(
    EdgeFeedback,
    name="edge_feedback",
    grid={"damping": [0.25, 0.5, 1.0]},
    traced=["damping"],
    claim="The prediction depends on distant tokens, and its sensitivity to the whole input stays bounded.",
    signatures=[
        sensitivity(slice(2, None), low=1e-6, name="nonlocal_input_grad_norm"),
        bench.Signature("sensitivity beyond `rounds` tokens", beyond_local_reach, low=1e-6),
        sensitivity(0, name="final_token_grad_norm"),
        bench.signatures.input_jacobian_norm(high=1.0, name="input_jacobian_norm"),
    ],
    ablation={"reach": 1, "pooling": False},
    justification={"dynamics": "Pairs of samples carry the differences that a trajectory's change shows in."},
    v1=Replay(learning_rates=(0.001, 0.003, 0.006), fixed={"damping": 0.5}),
)
