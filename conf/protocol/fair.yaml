# Equal tuning on validation data, a run-off on the paired seeds, and matched cost.
name: fair
