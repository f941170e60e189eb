"""Puts frames, entries and tables around the code of the runs."""
