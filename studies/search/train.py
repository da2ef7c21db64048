"""Where the search in docs/results.md began: a small MLP in plain JAX."""

import itertools
import sys

import jax
import jax.numpy as jnp
import numpy as np
from prepare import BATCH, STEPS, report, splits

seed = int(sys.argv[1])
rng = np.random.default_rng(seed)
(x, y), validation, test = splits(seed)
SIZES, LR = (40, 64, 10), 3e-3
params = [
    (rng.normal(size=(m, n)).astype("float32") / m**0.5, np.zeros(n, "float32"))
    for m, n in itertools.pairwise(SIZES)
]


def logits_of(params, x):
    for w, b in params[:-1]:
        x = jax.nn.relu(x @ w + b)
    return x @ params[-1][0] + params[-1][1]


def loss_of(params, x, y):
    return -jnp.take_along_axis(jax.nn.log_softmax(logits_of(params, x)), y[:, None], 1).mean()


def adam(state, batch):
    params, m, v, t = state
    grads = jax.grad(loss_of)(params, *batch)
    m = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, m, grads)
    v = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g**2, v, grads)
    rate = LR * jnp.sqrt(1 - 0.999**t) / (1 - 0.9**t)
    params = jax.tree.map(lambda p, m, v: p - rate * m / (jnp.sqrt(v) + 1e-8), params, m, v)
    return (params, m, v, t + 1), None


rows = rng.integers(len(y), size=(STEPS, BATCH))
zeros = jax.tree.map(np.zeros_like, params)
(params, *_), _ = jax.lax.scan(adam, (params, zeros, zeros, 1.0), (x[rows], y[rows]))
report(lambda x: jax.jit(logits_of)(params, x), validation, test)
