"""Evaluation with a moving average of the weights, whose decay is tuned."""

import bench

idea = bench.Idea(name="averaging", ema=0.9, grid={"ema": [0.8, 0.9, 0.97]}, traced=["ema"])
print(bench.run(idea, "dynamics", protocol="fast"))
