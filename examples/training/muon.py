"""Muon on the hidden matrices against AdamW, by the steps that it takes to reach AdamW's score."""

from optax import adamw, contrib, partition

import bench


def muon(lr, weight_decay=0.0):  # Optax's Muon leaves vectors to AdamW by itself
    hidden = contrib.muon(lr, weight_decay=weight_decay, adam_weight_decay=weight_decay, consistent_rms=0.2)
    parts = {"hidden": hidden, "outer": adamw(lr, weight_decay=weight_decay)}
    return partition(parts, {"encoder": "outer", "model": "hidden", "head": "outer"})


print(bench.run(bench.Idea(optimizer=muon, name="muon"), "dynamics", judge="steps", protocol="fast"))
