# What a launcher sees of a batch: the number of a job. The jobs themselves are composed beforehand.
defaults:
  - _self_
  - override hydra/hydra_logging: none
  - override hydra/job_logging: none

job: 0

hydra:
  job:
    name: pairedbench
    chdir: false
  output_subdir: null
  sweep:
    subdir: .
