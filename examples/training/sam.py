"""Sharpness-aware minimisation around AdamW. Its second gradient in each step counts as cost."""

import optax

import bench


def sam(lr, weight_decay=0.0, rho=0.01):
    ascent = optax.chain(optax.contrib.normalize(), optax.sgd(rho))
    return optax.contrib.sam(optax.adamw(lr, weight_decay=weight_decay), ascent, opaque_mode=True)


idea = bench.Idea(optimizer=sam, name="sam", grid={"rho": [0.01, 0.05]}, traced=["rho"])
print(bench.run(idea, "dynamics", protocol="fast"))
