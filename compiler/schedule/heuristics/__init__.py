"""What picks the order of the code: the interface for heuristics, and the built-in ones."""
