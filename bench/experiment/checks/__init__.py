"""Checks of a JAX model: its contract, leaks, padding and signatures."""
