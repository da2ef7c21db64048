# Every track that needs no file and no extra package.
name: all
tracks:
  - dynamics
  - rollout
  - double_pendulum
  - sequence
  - recall
  - noisy_recall
  - fuzzy_recall
  - selective_copy
  - compression
  - memorization
  - mqar
  - parity
  - state_tracking
  - mod_arith
