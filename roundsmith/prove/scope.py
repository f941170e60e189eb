"""What a proved claim says, in words."""

from roundsmith.backends.artifact import Artifact


def meaning_of(artifact: Artifact) -> tuple[str, ...]:
    lines = {
        "For every key, input and length, in place and apart, it gives the spec's results and state.": True,
        "It stays inside its buffers, tables and frame, and keeps the callee-saved registers.": True,
        "No secret decides a branch, an address or the time of an instruction.": artifact.is_constant_time,
        "It leaves no secret on the stack or in a register.": artifact.clears,
    }
    return tuple(line for line, is_claimed in lines.items() if is_claimed)
