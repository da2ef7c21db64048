"""What happens to a traced program: it is counted, rewritten for the CPU, compiled and cached."""
