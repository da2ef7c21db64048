"""Score, time and memory against size."""
