# @package _global_
# Several experiments at a time on this machine's CPUs. One experiment keeps 8 cores busy.
defaults:
  - joblib@hydra.launcher

hydra:
  launcher:
    n_jobs: 4
    batch_size: 1
  job:
    env_set:
      JAX_PLATFORMS: cpu  # each experiment would claim most of a GPU's memory
