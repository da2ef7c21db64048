"""Tests a screen's best few ideas again, on fresh seeds."""
