"""Shows the interpreter's state after each section of a spec."""
