"""Baselines and ideas, one to a file. Each file defines `idea`."""
