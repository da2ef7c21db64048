"""The gate: keeps or discards each edit of a search, with the share of false keeps bounded."""
