# As fair, but with 6 trials for each seed whatever the grid.
name: fast
trials: 6
tuning_seeds: 0
finalists: 1
