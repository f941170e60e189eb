"""Orders a kernel's operations: `scheduler` by a heuristic, and `search` on the simulator."""
