"""The kit's statistics for scores that were made elsewhere. Nothing here needs JAX."""
