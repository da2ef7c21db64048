"""Runs of the user's own programs and functions, which the kit cannot see into. Nothing here starts JAX."""
