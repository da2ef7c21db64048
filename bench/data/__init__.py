"""Tracks on users' data and on tokens: tables, series, arrays and text."""
