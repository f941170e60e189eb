"""The numbers of the registers, and sets of them."""

import functools

EAX, ECX, EDX, EBX, ESP, EBP, ESI, EDI = range(8)
R8, R9, R10, R11, R12, R13, R14, R15 = range(8, 16)
MM0, V0, K1 = 16, 24, 56
REGISTER_COUNT = 62
K0 = REGISTER_COUNT
"""It cannot mask, so it is never allocated."""

# Sets of registers are masks. A target has only some of each.
GENERAL = 0xFFFF & ~(1 << ESP)
LEGACY = GENERAL & 0xFF
"""Those of x86-32, which are also all that an instruction with `ah` can name."""
WITH_BYTES = 0x0F
MMX = 0xFF << MM0
VECTOR = 0xFFFF_FFFF << V0
NARROW_VECTOR = 0xFFFF << V0
"""Those that an instruction of under 512 bits can name."""
MASKS = 0x3F << K1
WORKING = GENERAL | VECTOR | MASKS
"""Where instructions want their operands. MMX is mostly a place to park them."""

CALLEE_SAVED = {4: (EBX, EBP, ESI, EDI), 8: (EBX, EBP, R12, R13, R14, R15)}
"""By the bytes of a word."""
ARGUMENT_REGISTERS = (EDI, ESI, EDX, ECX, R8, R9, R10, R11, EAX)
"""System V has the first six. An aligned frame uses the last, so only a function without vectors can."""
SYSTEM_V_REGISTERS = 6
"""System V's six, and two more for calls within a kernel."""


@functools.cache
def registers_in(mask: int) -> tuple[int, ...]:
    return tuple(number for number in range(mask.bit_length()) if mask >> number & 1)


def vector_register_count(size: int, word: int) -> int:
    """Those of 8 bytes are MMX's. Neither VEX nor SSE can name more than 16, or 8 on x86-32."""
    return {0: 0, 8: 8, 64: 32}.get(size, 2 * word)
