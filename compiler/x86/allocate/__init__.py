"""Gives registers to the operations of a graph, in whatever order they are picked."""
