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


def _lanes(feature: str, *lanes: int) -> dict[int, str]:
    return dict.fromkeys(lanes, feature)


_SSE2, _AVX512 = _lanes("SSE2", 16, 32, 64), _lanes("AVX512F", 32, 64) | {16: "AVX512BW"}
_WORDS = _lanes("AVX512F", 32, 64)
_SPLAT = dict.fromkeys((128, 256), "set1_epi{n}{x}(({scalar}){0})") | {512: "set1_epi{n}(({scalar}){0})"}
_SHUFFLE = dict.fromkeys((128, 256), "shuffle_epi32") | {512: "shuffle_epi32({0}, (_MM_PERM_ENUM){1})"}

_ON_THE_LOW_ROW = (
    "inserti128_si256({mm}_setzero_si256(), "
    "_mm_aesenclast_si128({mm}_castsi256_si128({0}), {mm}_castsi256_si128({1})), 0)"
)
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
    ("aes_last_round_low", Row("vaesenclast_low", {128: "AES"}, _ON_THE_LOW_ROW, widths=(256,))),
    *((f"aes{way}{last}_round", Row(f"vaes{stem}{end}", {128: "AES"}, f"aes{stem}{end}_si128",
                                    f"aesni.aes{stem}{end}", widths=(128,)))
      for way, stem in (("", "enc"), ("_inv", "dec")) for last, end in (("", ""), ("_last", "last"))),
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


def instruction_of(op: Op) -> VectorInstruction:
    return INSTRUCTIONS[op.attr[:2]]
