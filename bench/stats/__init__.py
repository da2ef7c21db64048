"""Statistics on scores, with NumPy and SciPy alone. docs/statistics.md defines and calibrates each."""
