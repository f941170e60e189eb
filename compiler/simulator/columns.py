"""The columns of an instruction row and of a timeline, and the codes that they hold."""

from enum import IntEnum

# An instruction row: int32 columns.
LENGTH = 0
#: The register operands of the address, or 0. The stack pointer of a push or pop is not among them.
BASE = 1
INDEX = 2
#: The other register operands: explicit ones in Intel order, implicit ones by number, the flags, then 0s.
REGISTERS = 3
MAX_REGISTERS = 6
TRAITS = 9
#: Where the instruction's µops are in the model.
FIRST_UOP = 10
UOP_COUNT = 11
#: Read only when caches are simulated; otherwise the address is the running sum of lengths.
ADDRESS = 12
#: Where that running sum goes on after a row that is TAKEN.
TARGET = 13
ACCESS_BYTES = 14
FLAGS_READ = 15
#: The flags that can be read after this instruction without a stall.
FLAGS_DEFINED = 16
#: Cycles that prefixes add to decoding; with a trace cache, the entries that constants add.
DECODE_EXTRA = 17
HIGH_RESULT_DELAY = 18
#: For a unit that is not pipelined: the ticks between two starts, and which unit it is.
EVERY = 19
SLOW_UNIT = 20
#: On a paired core: the mask of pipes that it pairs in, and its cycles there.
PIPES = 21
PIPE_CYCLES = 22
#: A bit for each µop that shares the issue slot of the one before.
FUSED = 23
#: The fused µops that the decoders or the µop cache deliver.
DECODED_SLOTS = 24
#: The classes of conditional jump that can fuse with it; for such a jump, its own class.
JUMP_CLASSES = 25
ROW_WIDTH = 26

# A register operand is a number, a part and access bits. To recolour: operand & ~NUMBER | new_number.
NUMBER = 0x3F
#: Numbers follow the encoding: eax 0, ecx 1, edx 2, ebx 3, esp 4, ebp 5, esi 6, edi 7.
STACK_POINTER = 4
FIRST_MMX = 16
FIRST_XMM = 24
#: Mask registers share the numbers of MMX, since no code has use for both.
FIRST_MASK = FIRST_MMX
FLAGS = 56
#: Only on a machine that renames it apart from the other flags.
CARRY = 57
LOW_BYTE = 0x40
HIGH_BYTE = 0x80
LOW_WORD = 0x100
PART = LOW_BYTE | HIGH_BYTE | LOW_WORD
READ = 0x200
WRITE = 0x400
HIGH_RESULT = 0x800

# Bits of TRAITS.
LOADS = 1 << 0
STORES = 1 << 1
#: It loads from the lower 32 bits of its data address and stores to the upper 32.
TWO_ADDRESSES = 1 << 2
PUSHES = 1 << 3
POPS = 1 << 4
#: BASE and INDEX are inputs of the computation, as in lea.
COMPUTES_ADDRESS = 1 << 5
ZERO_IDIOM = 1 << 6
IGNORES_INPUTS = 1 << 7
TAKEN = 1 << 8
CONDITIONAL = 1 << 9
INDIRECT = 1 << 10
MMX = 1 << 11
MMX_SHIFT = 1 << 12
MMX_MULTIPLY = 1 << 13
#: An MMX instruction that touches memory or an integer register.
MMX_TRANSFER = 1 << 14
#: On a machine with a µop cache, it comes through the decoders.
MISSES_UOP_CACHE = 1 << 15

#: A data address that is aligned, hits L1 and is unrelated to every other.
UNKNOWN_ADDRESS = -1

# A timeline: one row of int64 for each µop. Times are ticks.
STEP = 0
DECODED = 1
ISSUED = 2
DISPATCHED = 3
COMPLETED = 4
RETIRED = 5
#: -1 for a µop that needs no port.
PORT = 6
#: The Cause that last held up its issue, and the issue slots times ticks that were lost just before it.
CAUSE = 7
LOST = 8
TIMELINE_WIDTH = 9


class Cause(IntEnum):
    """Why issue slots went unused."""

    NONE = 0
    DECODING = 1
    TAKEN_JUMP = 2
    MISPREDICTION = 3
    CODE_CACHE = 4
    REGISTER_READS = 5
    PARTIAL_REGISTER = 6
    PARTIAL_FLAGS = 7
    STORE_BUFFER = 8
    # With the window full, the last of these four that applies takes the blame.
    LATENCY = 9
    PORTS = 10
    STORE_FORWARDING = 11
    DATA_CACHE = 12
    PAIRING = 13
    ADDRESS_INTERLOCK = 14
    BANK_CONFLICT = 15
    MISALIGNMENT = 16
    DRAIN = 17

    @property
    def label(self) -> str:
        return self.name.lower().replace("_", " ")
