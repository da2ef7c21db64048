"""A transformer whose embedding of the tokens keeps its random first values."""

import bench

print(bench.run(bench.Idea(frozen=["encoder"], name="frozen_embedding"), "memorization", protocol="fast"))
