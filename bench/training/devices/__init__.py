"""The machines that a run has: devices, hosts and memory."""
