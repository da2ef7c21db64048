"""The `series` track: from a user's file to windows over time."""
