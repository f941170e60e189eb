"""Look-ups whose index is secret, without an address that shows it.

`slicing` does many blocks at once, in planes of bytes or of bits. `hiding` does all that is left.
"""
