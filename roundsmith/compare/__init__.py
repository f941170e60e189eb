"""Sets ciphers beside each other, and beside the figures of the papers."""
