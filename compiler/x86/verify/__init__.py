"""Checks the code of each run against its IR."""
