"""Searches for a kernel's best order, and says what a build made of a saved one."""
