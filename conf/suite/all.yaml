# The suites physics and memory, and sequence. One more track would change this suite's verdicts.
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
