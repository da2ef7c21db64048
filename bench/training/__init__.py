"""Training: one function for one lane, and the machinery that runs many lanes at once."""
