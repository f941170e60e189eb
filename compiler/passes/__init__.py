"""Passes from IR to IR, one to a file. `driver/passes.py` has their order."""
