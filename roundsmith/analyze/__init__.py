"""Says how fast a kernel is, and why, from its assembled bytes on the simulator."""
