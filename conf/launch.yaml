# The config that a launcher gets in a batch: only a job's number. The jobs are composed beforehand.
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
