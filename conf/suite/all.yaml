# Every track that needs no file.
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
