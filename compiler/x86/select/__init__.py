"""Cuts a function into straight runs, and turns each into a graph of operations with their forms."""
