"""Linear attention, whose memory is one matrix for each head that decays and is written to at every step."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

CHUNK = 32  # positions that are mixed by products of matrices; only the state passes between chunks
LEAST_DECAY = 1e-6  # a floor on |α|, so that its logarithm is finite
State = Array  # (heads, key size, value size), the transpose of S


def linear_attention(q: Array, k: Array, v: Array, alpha: Array, beta: Array | None = None) -> Array:
    """Linear attention with a decay: Mamba-2's recurrence without β, and the gated delta rule with it.

        S ← α S (I - β k kᵀ) + v kᵀ      y = S q

    S starts at 0. The recurrence is computed in chunks, after Dao and Gu (2024), and Yang et al. (2024) for
    the delta rule.

    Args:
        q: The queries, `(heads, time, key size)`. With a first axis of 1, all heads share them.
        k: The keys, in the shape of `q`.
        v: The values, `(heads, time, value size)`.
        alpha: The decay α, `(heads, time)`.
        beta: The fraction β of a key's old value that is erased, `(heads, time)`. None erases nothing.

    Returns:
        The outputs y, in the shape of `v`.
    """
    heads, length, size = v.shape
    if length <= CHUNK:
        return _chunk(None, q, k, v, alpha, beta)[1]

    def in_chunks(array: Array) -> Array:
        padded = jnp.pad(array, [(0, 0), (0, -length % CHUNK), *[(0, 0)] * (array.ndim - 2)])
        return padded.reshape(len(array), -1, CHUNK, *array.shape[2:]).swapaxes(0, 1)

    chunks = jax.tree.map(in_chunks, (q, k, v, alpha, beta))
    empty = jnp.zeros((heads, k.shape[-1], size), v.dtype)
    _, y = jax.lax.scan(lambda state, chunk: _chunk(state, *chunk), empty, chunks)
    return y.swapaxes(0, 1).reshape(heads, -1, size)[:, :length]


def _chunk(
    state: State | None, q: Array, k: Array, v: Array, alpha: Array, beta: Array | None
) -> tuple[State, Array]:
    from_start, between = _products(alpha)
    if beta is not None:
        # What a step really adds is its value less what it erases, and that depends on the steps before.
        erased = 0 if state is None else (beta[..., None] * from_start * k) @ state
        v = _inverse(jnp.tril(beta[..., None] * between * (k @ k.mT), -1)) @ (v - erased)
    y, written = (between * (q @ k.mT)) @ v, (between[:, -1, :, None] * k).mT @ v
    if state is None:
        return written, y
    return from_start[:, -1:] * state + written, y + (from_start * q) @ state


def _products(alpha: Array) -> tuple[Array, Array]:
    """The products of α up to each t, `(heads, t, 1)`, and over s < r ≤ t, `(heads, t, s)`, or 0 if s > t."""
    is_past = np.tri(alpha.shape[-1], dtype=bool)
    running_sum = is_past.T.astype(alpha.dtype)
    logs = jnp.log(jnp.maximum(jnp.abs(alpha), LEAST_DECAY)) @ running_sum
    signs = 1 - 2 * ((alpha < 0).astype(alpha.dtype) @ running_sum % 2)
    sizes = jnp.exp(jnp.where(is_past, logs[:, :, None] - logs[:, None], -jnp.inf))
    return (signs * jnp.exp(logs))[..., None], signs[:, :, None] * signs[:, None] * sizes


@jax.custom_jvp
def _inverse(lower: Array) -> Array:
    """The inverse of I + L, for strictly lower triangular L. Each round inverts blocks twice as large.

    The power series in L takes as many products, but its terms grow and cancel where β is near 2.
    """
    places = np.arange(lower.shape[-1])
    apart = places[:, None] ^ places  # from `size` to below twice that, where two such blocks meet
    inverse, size = jnp.eye(len(places), dtype=lower.dtype) - jnp.where(apart == 1, lower, 0), 2
    while size < len(places):
        inverse = inverse - inverse @ jnp.where(apart // size == 1, lower, 0) @ inverse
        size *= 2
    return inverse


@_inverse.defjvp
def _inverse_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    inverse = _inverse(*primals)
    return inverse, -inverse @ tangents[0] @ inverse
