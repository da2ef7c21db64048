"""A Huber loss, with its threshold tuned. The score is still the track's MSE."""

import optax

import bench

idea = bench.Idea(
    name="huber",
    loss=lambda predictions, targets, delta=0.1: optax.huber_loss(predictions, targets, delta=delta),
    grid={"delta": [0.01, 0.1, 1.0]},
    traced=["delta"],
)
print(bench.run(idea, "dynamics", protocol="fast"))
