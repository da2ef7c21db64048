"""The checks that a model's or a track's file uses on its arguments."""

from bench.core.errors import InputError, require_choice, require_count, require_number

__all__ = ["InputError", "require_choice", "require_count", "require_number"]
