"""The hashes by which an experiment and its code are recognised."""
