"""The studies of the five ideas: a file for each idea, and what they share."""
