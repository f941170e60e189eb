"""Runs the compiler: `passes` has the list of passes, and `stages` what comes before and after."""
