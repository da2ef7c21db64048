"""A small convolutional network: the baseline for images.

    h ← relu(convolution(h)), `layers` times      y = relu(dense(h))

On an image, each convolution after the first has stride 2, and the dense layer sees the whole last map.
On a sequence, the same network runs at every position and looks only back: dilation doubles in place of
the stride, and the dense layer sees 5 dilated positions. With the defaults, that spans 47 steps.

It was checked against the network of MNIST-1D (Greydanus and Kobak, arXiv:2011.14439). Theirs has strides
and flattens, while this one is causal and dilated on a sequence, so that it can score every position.
"""

import itertools

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

import bench
from bench.parts import require_count, uniform

DENSE_TAPS = 5


def patches(image: Array, size: int, stride: int) -> Array:
    """Each pixel's neighbourhood, concatenated, so that a convolution is one matrix product."""
    height, width, _ = image.shape
    padded = jnp.pad(image, [((size - 1) // 2, size // 2)] * 2 + [(0, 0)])
    corners = itertools.product(range(size), repeat=2)
    return jnp.concatenate(
        [padded[top : top + height : stride, left : left + width : stride] for top, left in corners], axis=-1
    )


def history(x: Array, size: int, dilation: int) -> Array:
    """Each step concatenated with the steps before it, the oldest first."""
    padded = jnp.pad(x, (((size - 1) * dilation, 0), (0, 0)))
    return jnp.concatenate([padded[tap * dilation :][: len(x)] for tap in range(size)], axis=-1)


class CNN(nn.Module):
    width: int = 24
    layers: int = 3
    kernel: int = 3

    @nn.compact
    def __call__(self, x: Array) -> Array:
        for name in ("width", "layers", "kernel"):
            require_count(name, getattr(self, name))
        if isinstance(x, dict):
            raise bench.InputError("cnn takes an image or a sequence, and not a dict of arrays. Use mlp.")

        def layer(name: str, inputs: Array, features: int) -> Array:
            start = uniform((6 / inputs.shape[-1]) ** 0.5)  # He initialisation, for a ReLU
            return nn.relu(nn.Dense(features, kernel_init=start, name=name)(inputs))

        is_image = x.ndim == 3
        for depth in range(self.layers):
            near = (
                patches(x, self.kernel, 2 if depth else 1) if is_image else history(x, self.kernel, 2**depth)
            )
            x = layer(f"convolution{depth}", near, self.width)
        return layer(
            "dense", x.ravel() if is_image else history(x, DENSE_TAPS, 2**self.layers), 2 * self.width
        )


idea = bench.Idea(CNN, name="cnn")
