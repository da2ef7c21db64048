"""An experiment whose arms are the user's own programs or functions. Nothing here starts JAX."""
