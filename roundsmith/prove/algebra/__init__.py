"""Identities in large fields, which no solver could take bit by bit."""
