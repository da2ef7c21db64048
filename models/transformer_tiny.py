"""Two pre-norm blocks with rotary positions: the baseline for sequences.

    h ← h + attention(norm(h))      h ← h + feed_forward(norm(h))

Each of the three parts can be swapped for a Flax module's class, or a function, from `(time, width)`
to the same shape. So can the sum, with `residual`. The layers that stay start from the baseline's weights:

    bench.Idea(functools.partial(TransformerTiny, norm=nn.LayerNorm))
"""

from typing import Any

import flax.linen as nn
from jax import Array

import bench
from bench.parts import Attention, Embed, FeedForward, Part, RMSNorm, Slot, require_count


class TransformerTiny(nn.Module):
    width: int = 32
    layers: int = 2
    heads: int = 4
    attention: Part = Attention
    norm: Part = RMSNorm
    feed_forward: Part = FeedForward
    residual: Part | None = None  # `(stream, update) -> stream`, in place of their sum

    @nn.compact
    def __call__(self, x: Array, training: bool = False) -> Array:
        require_count("layers", self.layers)

        shared: dict[str, Any] = {}  # for the parts to pass things on, within one forward pass

        def run(part: Part, name: str, layer: int, *inputs: Array) -> Array:
            place = {"layer": layer, "layers": self.layers, "shared": shared}
            return Slot(part, name=name)(
                *inputs, width=self.width, heads=self.heads, training=training, **place
            )

        # Small, so that what the blocks add counts from the first step.
        stream = Embed(self.width, spread=0.25, name="embed")(x)
        for layer in range(self.layers):
            for role, part in (("attention", self.attention), ("feed_forward", self.feed_forward)):
                name = f"block{layer}_{role}"
                update = run(part, name, layer, run(self.norm, f"{name}_norm", layer, stream))
                if self.residual is None:
                    stream = stream + update
                else:
                    stream = run(self.residual, f"{name}_residual", layer, stream, update)
                self.sow("intermediates", "stream", stream)
        return run(self.norm, "final_norm", self.layers, stream)


idea = bench.Idea(TransformerTiny, name="transformer_tiny")
