"""Runs a saved experiment again from its report."""
