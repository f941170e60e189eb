"""Finds, by what it computes, work that has a better way than its spec shows."""
