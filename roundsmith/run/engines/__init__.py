"""Runs a script of calls in a child process: natively, under an emulator, or as a host's library."""
