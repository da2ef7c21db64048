"""Verdicts on results that were made elsewhere: `compare` for scores, `audit` for reports. No JAX."""
