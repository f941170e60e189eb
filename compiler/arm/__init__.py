"""AArch64's NEON: which operations it has, and the IR in its own terms."""
