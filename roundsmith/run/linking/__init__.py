"""Reads ELF objects and links them, with no system linker."""
