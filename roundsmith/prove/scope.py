"""What a proof covers and what it leaves to `check`, in words."""

from roundsmith.dsl.signature import Family

_SAFE = "every access stays inside its buffer, table or frame, and the callee-saved registers are kept"
PROVED: dict[Family, tuple[str, ...]] = {
    "block": (
        "for every state in eKey and every input, each block of the output is the spec's",
        "that holds in place and apart, at the numbers of blocks listed, which run all its live code",
        _SAFE,
    ),
    "stream": (
        "for every state in eKey and every input, the output and the new state are the spec's",
        "that holds in place and apart, at the numbers of whole steps listed",
        "those run all that computes in the step function",
        _SAFE,
    ),
    "hash": (
        "for every state in ctx and every input, the new state is the spec's",
        "that holds at the numbers of whole blocks listed, which run all that computes in `compress`",
        _SAFE,
    ),
}
NOT_PROVED: dict[Family, str] = {
    "block": "the loop around the body, at other numbers of blocks",
    "stream": "the loop at other numbers of steps, parts of a step, and calls that must be refused",
    "hash": "the loop at other numbers of blocks, and parts of a block",
}
