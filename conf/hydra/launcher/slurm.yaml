# One SLURM job for each experiment, on CPUs. It is requeued when it is pre-empted or its time is up.
defaults:
  - submitit_slurm

cpus_per_task: 8  # one for each paired seed
mem_gb: 16
timeout_min: 60
max_num_timeout: 24
array_parallelism: 32
additional_parameters:
  requeue: true  # also on clusters where that is not the default
