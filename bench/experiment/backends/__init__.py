"""What trains the arms of an experiment: JAX, or the user's own programs."""
