"""The records that everything else is built from."""
