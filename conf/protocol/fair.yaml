# Equal tuning on validation data, a choice among finalists on the paired seeds, and matched cost.
name: fair
