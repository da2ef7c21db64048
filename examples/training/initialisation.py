"""Orthogonal initialisation of the GRU's recurrent matrix."""

import jax

import bench


def orthogonal(key, params):
    shape = params["hidden_kernel"].shape
    return {**params, "hidden_kernel": jax.nn.initializers.orthogonal()(key, shape)}


print(bench.run(bench.Idea(init=orthogonal, name="orthogonal"), "dynamics", protocol="fast"))
