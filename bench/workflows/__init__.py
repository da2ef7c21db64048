"""What is built from experiments or from their reports."""
