# Each seed tunes itself, in two rounds: a real verdict from 48 runs an arm, where fair takes 80.
name: fast
trials: 6
tuning_seeds: 0
finalists: 1
