# Several experiments at a time on this machine's CPUs. One of them keeps 8 cores busy.
defaults:
  - joblib

n_jobs: 4
batch_size: 1
