"""One module for each named command, with a `main(argv)` that returns the exit status."""
