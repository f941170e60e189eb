"""The word IR: SSA, with straight-line runs of operations inside structured loops and branches.

docs/internals.md gives the meaning of each operation and the text form.
"""
