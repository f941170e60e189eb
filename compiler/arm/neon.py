"""An AArch64 CPU as the passes see it. Each row is all that they, C and LLVM IR know of one operation."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from roundsmith.compiler.ir.core import READS, Op
from roundsmith.compiler.ir.operations import work_of
from roundsmith.compiler.ir.vectors import ROW
from roundsmith.compiler.machines.architectures import CRYPTO
from roundsmith.compiler.machines.target import Cost, Portable

_ALL, _NARROW = (8, 16, 32, 64), (8, 16, 32)
_WORD_PORTS, _VECTOR_PORTS, _MEMORY_PORTS, _MULTIPLIER = 0b111, 0b11 << 3, 0b11 << 5, 0b1


class Row(NamedTuple):
    lanes: tuple[int, ...]
    c: str = ""
    """With `n` for the bits of a lane. Empty if `lowering.py` leaves none of it."""
    llvm: str = ""
    """An intrinsic, unless the form in `ir/vectors.py` will do."""
    instructions: int = 1
    latency: int = 2
    is_crypto: bool = False


def _crypto(lane: int, c: str = "", llvm: str = "", instructions: int = 1, latency: int = 2) -> Row:
    return Row((lane,), c, llvm, instructions, latency, True)


_SIGNED = "vreinterpretq_s{n}_u{n}"
# fmt: off
ROWS: dict[str, Row] = {
    "add": Row(_ALL, "vaddq_u{n}"), "sub": Row(_ALL, "vsubq_u{n}"), "sub_to_zero": Row(_ALL, "vqsubq_u{n}"),
    "min": Row(_NARROW, "vminq_u{n}"), "mul": Row(_NARROW, "vmulq_u{n}", instructions=2, latency=5),
    "mul_high": Row((16,), "vuzp2q_u16((uint16x8_t)vmull_u16(vget_low_u16({0}), vget_low_u16({1})), "
                           "(uint16x8_t)vmull_high_u16({0}, {1}))", instructions=3, latency=6),
    "mul_halves": Row((64,), "vmull_u32(vmovn_u64({0}), vmovn_u64({1}))", instructions=2, latency=6),
    "and": Row((32,), "vandq_u32"), "or": Row((32,), "vorrq_u32"), "xor": Row((32,), "veorq_u32"),
    "not_and": Row((32,), "vbicq_u32({1}, {0})"),
    "shl": Row(_ALL, "vshlq_n_u{n}"), "shr": Row(_ALL, "vshrq_n_u{n}"),
    "shr_signed": Row(_ALL, f"vshrq_n_s{{n}}({_SIGNED}({{0}}), {{1}})"),
    "shl_each": Row((16, 32), instructions=2), "shr_each": Row((16, 32), instructions=3),
    "rol": Row((16, 32, 64), "vsliq_n_u{n}(vshrq_n_u{n}({0}, {n} - {1}), {0}, {1})", "", 2, 4),
    "equal": Row(_ALL, "vceqq_u{n}"),
    "greater_signed": Row(_ALL, f"vcgtq_s{{n}}({_SIGNED}({{0}}), {_SIGNED}({{1}}))"),
    "splat": Row(_ALL, "vdupq_n_u{n}((uint{n}_t){0})", latency=3),
    "from_scalar": Row((32,), "vsetq_lane_u32((uint32_t){0}, vdupq_n_u32(0), 0)", latency=3),
    "insert": Row((32,), "vsetq_lane_u32((uint32_t){1}, {0}, {2})", latency=5),
    "zip_low": Row(_ALL), "zip_high": Row(_ALL), "shuffle_bytes": Row((8,)), "align_bytes": Row((8,)),
    "shuffle_first_four": Row((16, 32)), "shuffle_last_four": Row((16,)), "shuffle_pairs": Row((32,)),
    **{f"aes{way}{last}_round": _crypto(ROW) for way in ("", "_inv") for last in ("", "_last")},
    "carryless_mul": _crypto(ROW),
    "sha_upper_words": _crypto(32, "vsha256hq_u32", "crypto.sha256h", latency=4),
    "sha_lower_words": _crypto(32, "vsha256h2q_u32", "crypto.sha256h2", latency=4),
    "sha_old_terms": _crypto(32, "vsha256su0q_u32", "crypto.sha256su0"),
    "sha_new_terms": _crypto(32),
}
OWN_ROWS: dict[str, Row] = {
    # Its immediates number the bytes of both operands.
    "picked_bytes": Row((8,), "ROUNDSMITH_PICK"),
    "table_bytes": Row((8,), "vqtbl1q_u8", "neon.tbl1.v16i8"),
    "signed_shift": Row((16, 32), f"vshlq_u{{n}}({{0}}, {_SIGNED}({{1}}))", "neon.ushl.v{count}i{n}"),
    "aes_boxes": _crypto(8, "vaeseq_u8", "crypto.aese"), "aes_mix": _crypto(8, "vaesmcq_u8", "crypto.aesmc"),
    "aes_inv_boxes": _crypto(8, "vaesdq_u8", "crypto.aesd"),
    "aes_inv_mix": _crypto(8, "vaesimcq_u8", "crypto.aesimc"),
    "low_carryless": _crypto(64, "vmull_p64((poly64_t)vgetq_lane_u64({0}, 0), "
                                 "(poly64_t)vgetq_lane_u64({1}, 0))"),
    "high_carryless": _crypto(64, "vmull_high_p64((poly64x2_t){0}, (poly64x2_t){1})"),
    "sha_next_words": _crypto(32, "vsha256su1q_u32", "crypto.sha256su1"),
}
"""What only `lowering.py` makes."""
# fmt: on


@dataclass(frozen=True)
class Neon(Portable):
    vector_bits: int = ROW
    most_arguments: int = 7

    def registers(self, vector_bytes: int) -> int:
        return 32 if vector_bytes else self.word_registers

    def has(self, name: str, lane: int, bits: int) -> bool:
        if bits != ROW or name not in ROWS:
            return bits == ROW and name == "broadcast"
        return lane in ROWS[name].lanes and (
            CRYPTO in self.machine.cpuid_features or not ROWS[name].is_crypto
        )

    def cost(self, op: Op) -> Sequence[Cost]:
        if op.lanewise:
            row = ROWS[op.lanewise]
            return [
                Cost([_VECTOR_PORTS] * row.instructions, row.instructions, row.latency, 4 * row.instructions)
            ]
        ports = _MEMORY_PORTS if op.opcode in (*READS, "store") else _WORD_PORTS
        if ports == _WORD_PORTS and work_of(op) in ("multiply", "divide"):
            ports = _MULTIPLIER
        return [cost._replace(ports=[ports]) for cost in super().cost(op)]
