"""What an experiment is, before it runs: its checked arguments, its identity and its command."""
