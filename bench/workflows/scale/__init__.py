"""Scaling studies: score, time and memory against a size or a hyperparameter."""
