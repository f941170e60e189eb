"""Loads a kernel into this process, and calls it on Python's buffers."""
