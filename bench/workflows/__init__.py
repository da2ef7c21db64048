"""Workflows that are built on experiments or on their reports."""
