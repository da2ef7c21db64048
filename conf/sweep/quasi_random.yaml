# Weight decay drawn quasi-randomly from a range, together with the idea's own grid.
name: quasi_random
weight_decay: {low: 0.001, high: 0.3, log: true}
