"""A transformer whose token embedding is frozen at its random initial values."""

import bench

print(bench.run(bench.Idea(frozen=["encoder"], name="frozen_embedding"), "memorization", protocol="fast"))
