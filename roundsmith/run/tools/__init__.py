"""Runs the assemblers and compilers that turn each output into an object."""
