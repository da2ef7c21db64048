"""Statistics on scores, with NumPy and SciPy alone. docs/method.md defines each."""
