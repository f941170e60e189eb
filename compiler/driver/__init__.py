"""Runs the compiler: `stages` makes legal IR with the list in `passes`, and `machine_code` goes on to x86."""
