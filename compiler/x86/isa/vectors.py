"""The instruction for each of the IR's operations on vectors, with its names in C and in LLVM."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from roundsmith.compiler.ir.core import Op
from roundsmith.compiler.ir.vectors import LANEWISE, VectorOperation

SUFFIXES = {8: "b", 16: "w", 32: "d", 64: "q"}
_PAIRS = {8: "bw", 16: "wd", 32: "dq", 64: "qdq"}


class Row(NamedTuple):
    mnemonic: str
    """`{s}` is the lane's letter, and `{pair}` that with the next."""
    features: Mapping[int, str]
    """For each width of lane, what a CPU needs. Vectors of 256 bits need AVX2 too, and of 512 AVX-512."""
    c: str | Mapping[int, str]
    """What follows `_mm_`, `_mm256_` or `_mm512_`. A bare name takes the operands in order."""
    llvm: str = ""
    """For an operation with no form of its own: the intrinsic of each width, or one for all."""
    widths: tuple[int, ...] = (128, 256, 512)
    swaps: bool = False
    """Whether LLVM's intrinsic takes the first two operands the other way round."""
    when_wide: str = ""
    """A further feature that it needs for more than 128 bits."""
    has_vex: bool = True
    """If not, its mnemonic has a `v` only in this table."""
    immediate_bits: int = 32
    """In LLVM's intrinsic."""


def _lanes(feature: str, *lanes: int) -> dict[int, str]:
    return dict.fromkeys(lanes, feature)


_SSE2, _AVX512 = _lanes("SSE2", 16, 32, 64), _lanes("AVX512F", 32, 64) | {16: "AVX512BW"}
_WORDS = _lanes("AVX512F", 32, 64)
_SPLAT = dict.fromkeys((128, 256), "set1_epi{n}{x}(({scalar}){0})") | {512: "set1_epi{n}(({scalar}){0})"}
_SHUFFLE = dict.fromkeys((128, 256), "shuffle_epi32") | {512: "shuffle_epi32({0}, (_MM_PERM_ENUM){1})"}


def _by_row(stem: str) -> dict[int, str]:
    return {128: f"{stem}_si128", 256: f"{stem}_epi128", 512: f"{stem}_epi128"}


# fmt: off
_ROWS: list[tuple[str, Row]] = [
    ("add", Row("vpadd{s}", _SSE2 | {8: "SSE2"}, "add_epi{n}")),
    ("sub", Row("vpsub{s}", _SSE2 | {8: "SSE2"}, "sub_epi{n}")),
    ("sub_to_zero", Row("vpsubusw", {16: "SSE2"}, "subs_epu16")),
    ("min", Row("vpminuw", {16: "SSE4_1"}, "min_epu16")),
    ("mul", Row("vpmull{s}", {16: "SSE2", 32: "SSE4_1"}, "mullo_epi{n}")),
    ("mul_high", Row("vpmulhuw", {16: "SSE2"}, "mulhi_epu16",
                     "sse2.pmulhu.w avx2.pmulhu.w avx512.pmulhu.w.512")),
    ("mul_halves", Row("vpmuludq", {64: "SSE2"}, "mul_epu32")),
    ("and", Row("vpand", {32: "SSE2"}, "and_{si}")),
    ("or", Row("vpor", {32: "SSE2"}, "or_{si}")),
    ("xor", Row("vpxor", {32: "SSE2"}, "xor_{si}")),
    ("not_and", Row("vpandn", {32: "SSE2"}, "andnot_{si}")),
    ("truth_table", Row("vpternlogd", {32: "AVX512F"}, "ternarylogic_epi32", "avx512.pternlog.d.{bits}")),
    ("shl", Row("vpsll{s}", _SSE2, "slli_epi{n}")),
    ("shr", Row("vpsrl{s}", _SSE2, "srli_epi{n}")),
    ("shr_signed", Row("vpsra{s}", _lanes("SSE2", 16, 32), "srai_epi{n}")),
    *((name, Row(f"vp{stem}v{{s}}", lanes, f"{stem}v_epi{{n}}", llvm.replace("#", f"p{stem}v.{{s}}")))
      for name, stem in (("shl_each", "sll"), ("shr_each", "srl"))
      for lanes, llvm in ((_lanes("AVX2", 32, 64), "avx2.# avx2.#.256 avx512.#.512"),
                          ({16: "AVX512BW"}, "avx512.#.{bits}"))),
    ("rol", Row("vprol{s}", _WORDS, "rol_epi{n}")),
    ("rol_each", Row("vprolv{s}", _WORDS, "rolv_epi{n}")),
    ("ror_each", Row("vprorv{s}", _WORDS, "rorv_epi{n}")),
    ("equal", Row("vpcmpeq{s}", _SSE2 | {64: "SSE4_1"}, "cmpeq_epi{n}", widths=(128, 256))),
    ("greater_signed", Row("vpcmpgt{s}", _SSE2 | {64: "SSE4_2"}, "cmpgt_epi{n}", widths=(128, 256))),
    ("where_equal", Row("vpcmpequ{s}", _AVX512, "cmpeq_epu{n}_mask")),
    ("where_below", Row("vpcmpltu{s}", _AVX512, "cmplt_epu{n}_mask")),
    ("where_any", Row("vptestmd", {32: "AVX512F"}, "test_epi32_mask")),
    ("where_none", Row("vptestnmd", {32: "AVX512F"}, "testn_epi32_mask")),
    ("where_negative", Row("vpmovd2m", {32: "AVX512DQ"}, "movepi32_mask")),
    ("blend", Row("vpblendm{s}", _AVX512, "mask_blend_epi{n}({2}, {0}, {1})")),
    ("blend_by_sign", Row("vpblendvb", {8: "AVX"}, "blendv_epi8", "sse41.pblendvb avx2.pblendvb",
                          widths=(128, 256))),
    ("splat", Row("vpbroadcast{s}", _lanes("AVX2", 16, 32, 64), _SPLAT)),
    ("from_scalar", Row("vmovd", {32: "SSE2"}, "cvtsi32_si128((int){0})", widths=(128,))),
    ("insert", Row("vpinsrd", {32: "SSE4_1"}, "insert_epi32({0}, (int){1}, {2})", widths=(128,))),
    ("zip_low", Row("vpunpckl{pair}", _SSE2 | {8: "SSE2"}, "unpacklo_epi{n}")),
    ("zip_high", Row("vpunpckh{pair}", _SSE2 | {8: "SSE2"}, "unpackhi_epi{n}")),
    ("shuffle_bytes", Row("vpshufb", {8: "SSSE3"}, "shuffle_epi8",
                          "ssse3.pshuf.b.128 avx2.pshuf.b avx512.pshuf.b.512")),
    ("shuffle_first_four", Row("vpshufd", {32: "SSE2"}, _SHUFFLE)),
    ("shuffle_first_four", Row("vpshuflw", {16: "SSE2"}, "shufflelo_epi16")),
    ("shuffle_last_four", Row("vpshufhw", {16: "SSE2"}, "shufflehi_epi16")),
    ("shuffle_pairs", Row("vshufps", {32: "SSE2"},
                          "castps_{si}({mm}_shuffle_ps({mm}_cast{si}_ps({0}), {mm}_cast{si}_ps({1}), {2}))")),
    ("shuffle_rows", Row("vshufi32x4", {128: "AVX512F"}, "shuffle_i32x4", widths=(512,))),
    ("pick_rows", Row("vperm2i128", {128: "AVX2"}, "permute2x128_si256", widths=(256,))),
    ("permute", Row("vpermd", {32: "AVX2"}, {256: "permutevar8x32_epi32({1}, {0})", 512: "permutexvar_epi32"},
                    "avx2.permd avx512.permvar.si.512", widths=(256, 512), swaps=True)),
    ("permute_two", Row("vpermi2{s}", _WORDS, "permutex2var_epi{n}({1}, {0}, {2})",
                        "avx512.vpermi2var.{s}.{bits}", swaps=True)),
    ("permute_two_where", Row("vpermi2d_masked", {32: "AVX512F"},
                              "mask2_permutex2var_epi32({1}, {0}, {3}, {2})")),
    ("permute", Row("vpermb", {8: "AVX512_VBMI"}, "permutexvar_epi8", "avx512.permvar.qi.{bits}",
                    swaps=True)),
    ("permute_two", Row("vpermi2b", {8: "AVX512_VBMI"}, "permutex2var_epi8({1}, {0}, {2})",
                        "avx512.vpermi2var.qi.{bits}", swaps=True)),
    ("align_bytes", Row("vpalignr", {8: "SSSE3"}, "alignr_epi8")),
    ("lower_half", Row("vmovdqa", {128: "AVX2"}, "castsi256_si128", widths=(256,))),
    ("lower_half", Row("vmovaps", {256: "AVX512F"}, "castsi512_si256", widths=(512,))),
    ("upper_half", Row("vextracti128", {128: "AVX2"}, "extracti128_si256({0}, 1)", widths=(256,))),
    ("upper_half", Row("vextracti64x4", {256: "AVX512F"}, "extracti64x4_epi64({0}, 1)", widths=(512,))),
    ("join_halves", Row("vinserti128", {128: "AVX2"}, "inserti128_si256({mm}_castsi128_si256({0}), {1}, 1)",
                        widths=(256,))),
    ("join_halves", Row("vinserti64x4", {256: "AVX512F"}, "inserti64x4({mm}_castsi256_si512({0}), {1}, 1)",
                        widths=(512,))),
    *((f"aes{way}{last}_round", Row(f"vaes{stem}{end}", {128: "AES"}, _by_row(f"aes{stem}{end}"),
                                    "# #.256 #.512".replace("#", f"aesni.aes{stem}{end}"), when_wide="VAES"))
      for way, stem in (("", "enc"), ("_inv", "dec")) for last, end in (("", ""), ("_last", "last"))),
    ("carryless_mul", Row("vpclmulqdq", {128: "PCLMULQDQ"}, _by_row("clmulepi64"),
                          "pclmulqdq pclmulqdq.256 pclmulqdq.512", when_wide="VPCLMULQDQ", immediate_bits=8)),
    *((f"add_{half}_product", Row(f"vpmadd52{half[0]}uq", {64: "AVX512_IFMA"}, f"madd52{half[:2]}_epu64",
                                  f"avx512.vpmadd52{half[0]}.uq.{{bits}}"))
      for half in ("low", "high")),
    *((name, Row(f"vgf2p8{stem}qb", {8: "GFNI"}, f"gf2p8{stem}_epi64_epi8", f"vgf2p8{stem}qb.{{bits}}",
                 immediate_bits=8))
      for name, stem in (("affine", "affine"), ("affine_of_inverse", "affineinv"))),
    *((name, Row(f"vsha256{stem}", {32: "SHA"}, f"sha256{stem}_epu32", f"sha256{stem}", (128,),
                 has_vex=False))
      for name, stem in (("sha_rounds", "rnds2"), ("sha_old_terms", "msg1"), ("sha_new_terms", "msg2"))),
]
# fmt: on


class VectorInstruction(NamedTuple):
    """A row, for one width of lane."""

    name: str
    lane: int
    mnemonic: str
    row: Row

    @property
    def operation(self) -> VectorOperation:
        return LANEWISE[self.name]


def _instructions() -> Iterator[VectorInstruction]:
    for name, row in _ROWS:
        for lane in row.features:
            mnemonic = row.mnemonic.format(s=SUFFIXES.get(lane), pair=_PAIRS.get(lane))
            yield VectorInstruction(name, lane, mnemonic, row)


INSTRUCTIONS = {(each.name, each.lane): each for each in _instructions()}
IN_MMX = {(name, 32) for name in ("and", "or", "xor", "not_and", "add", "shl", "shr", "shr_signed")}
IN_MMX |= {("from_scalar", 32), ("zip_low", 32), ("zip_high", 32)}
"""What bitslicing needs, on vectors of 64 bits."""
BY_MNEMONIC = {each.mnemonic: each for each in INSTRUCTIONS.values()}
READS_FIRST_REGISTER = "vsha256rnds2"
"""It takes its last operand from xmm0, and does not name it."""


def instruction_of(op: Op) -> VectorInstruction:
    return INSTRUCTIONS[op.attr[:2]]


def width_of(op: Op) -> int:
    """The bits of the widest vector among its result and operands."""
    return (
        max(value.bits for value in (op, *op.args))
        if op.opcode == "mask" or "half" in op.attr[0]
        else op.bits
    )
