# Token tasks on which strong models differ.
name: hard
tracks:
  - {name: recall, size: hard}
  - {name: noisy_recall, size: hard}
  - {name: mqar, size: hard}
  - {name: parity, size: hard}
  - selective_copy
  - state_tracking
  - mod_arith
