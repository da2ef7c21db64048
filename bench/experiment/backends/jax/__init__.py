"""The backend for JAX models, whose seeds train together in one vmapped step."""
