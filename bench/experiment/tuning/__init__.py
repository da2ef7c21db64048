"""How an arm's trials are spent."""
