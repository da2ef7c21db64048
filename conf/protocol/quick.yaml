# A smoke run, with seconds of training. It shows that an idea runs, not that it works.
name: quick
trials: 4
tuning_seeds: 2
finalists: 1
epoch_share: 0.2
smoke: true
