"""Chooses how each kernel is compiled: quickly for a build, or by a long search on the simulator."""
