"""A carrier that holds up to two ones, passing along a string of bits.

It takes up a 1 if it has room, and puts one down at a 0 if it holds any. Its load is kept as two
bits, `any` (load ≥ 1) and `full` (load = 2), which makes each rule linear in every variable:

    any' = bit + (1 - bit) full      full' = bit any      out = (1 - bit) any + bit full

So the derivative with respect to a bit is exactly the effect of flipping it, however long ago it came.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array


class Load(NamedTuple):
    any: Array
    full: Array


def carry(bits: Array, load: Array | int = 0, scan: str = "sequential") -> tuple[Array, Array]:
    """Passes a carrier that holds up to two ones along a string of bits.

    The carrier picks up a 1 if it has room, and puts one down at a 0 if it holds any.

    Args:
        bits: Zeros and ones, with time as the first axis.
        load: The number of ones that the carrier holds at the start: 0, 1 or 2.
        scan: "sequential" or "associative". It changes the cost, not the result.

    Returns:
        The output bits and the final load.
    """
    start = Load(*(jnp.broadcast_to(load >= least, bits.shape[1:]).astype(bits.dtype) for least in (1, 2)))
    last, before = (_in_turn if scan == "sequential" else _by_composition)(start, bits)
    return (1 - bits) * before.any + bits * before.full, last.any + last.full


def _advance(load: Load, bit: Array) -> Load:
    return Load(bit + (1 - bit) * load.full, bit * load.any)


def _in_turn(start: Load, bits: Array) -> tuple[Load, Load]:
    return jax.lax.scan(lambda load, bit: (_advance(load, bit), load), start, bits)


def _by_composition(start: Load, bits: Array) -> tuple[Load, Load]:
    """Scans in log(time) rounds: a stretch of bits is a map on the three loads, and maps compose."""
    every_load = Load(*jnp.array([[0, 1, 1], [0, 0, 1]], bits.dtype))

    def look_up(table: Load, load: Load) -> Load:
        def entry(column: Array) -> Array:
            empty, one, two = jnp.split(column, 3, axis=-1)
            return empty + load.any * (one - empty) + load.full * (two - one)

        return jax.tree.map(entry, table)

    tables = jax.lax.associative_scan(
        lambda earlier, later: look_up(later, earlier), _advance(every_load, bits[..., None])
    )
    after = look_up(tables, jax.tree.map(lambda part: part[..., None], start))
    loads = jax.tree.map(lambda first, rest: jnp.concatenate([first[None], rest[..., 0]]), start, after)
    return jax.tree.map(lambda part: part[-1], loads), jax.tree.map(lambda part: part[:-1], loads)
