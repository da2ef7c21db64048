"""Runs that start from saved reports."""
