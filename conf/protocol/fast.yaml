# As fair, in fewer steps: each seed finds its range of rates with short runs, and then makes 3 to 5 trials.
name: fast
tuning_seeds: 0
finalists: 1
range_share: 0.25
