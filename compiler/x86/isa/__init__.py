"""Registers, instructions, their forms and encodings, and what each does to a core."""
