"""Tracks on a user's own examples, and what `series` shares with them."""
