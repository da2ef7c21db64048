# Token tasks that need recall, copying, compression or a running state.
name: memory
tracks: [recall, noisy_recall, fuzzy_recall, selective_copy, compression, memorization, mqar, parity]
