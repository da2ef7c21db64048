"""Checks a saved report against its own per-seed values."""
