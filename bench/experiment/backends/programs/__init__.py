"""The backend for the user's own commands and functions. It imports no JAX."""
