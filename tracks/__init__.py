"""Tasks, one to a file. Each file defines `track`, a function from its options to a `Track`."""
