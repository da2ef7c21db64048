"""What the token tracks share."""
