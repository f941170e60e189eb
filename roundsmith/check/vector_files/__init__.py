"""Reads files of test vectors: one module cuts each format into records, and `reader` gives them meaning."""

from roundsmith.check.vector_files.reader import Skipped, VectorFile, read_vectors

__all__ = ["Skipped", "VectorFile", "read_vectors"]
