"""Many experiments at once, on machines that fail."""
