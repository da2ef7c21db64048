name: noisy_recall
