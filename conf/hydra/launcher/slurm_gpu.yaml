# The slurm launcher, with one GPU for each experiment.
defaults:
  - slurm

gpus_per_node: 1
cpus_per_task: 4
mem_gb: 32
