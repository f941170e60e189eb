"""How a secret moves through single instructions. `rsi` points to the caller's data, and `rdi` to a table."""

import iced_x86 as iced
import pytest
from tools import need

from roundsmith.compiler.ir.core import Table
from roundsmith.compiler.ir.layout import Layout
from roundsmith.compiler.ir.regions import DATA
from roundsmith.compiler.leaks import leaks_in_code
from roundsmith.compiler.machines import load_machine
from roundsmith.compiler.x86.emit.assembly import Assembly, Placed, Routine
from roundsmith.compiler.x86.isa.instructions import Instruction, Mem
from roundsmith.compiler.x86.isa.registers import ESP
from roundsmith.run.tools.programs import run_tool

LOOK_UP = "mov edx, [rdi + rcx]"
GATHER = "vpgatherdd ymm2, [rdi + ymm1*4], ymm3"
CASES = {
    "low byte": (f"xor ecx, ecx; mov cl, [rsi]; {LOOK_UP}", ["mov"]),
    "other byte": (f"mov eax, [rsi]; mov al, 1; movzx ecx, al; {LOOK_UP}", []),
    "high byte": (f"mov eax, [rsi]; mov al, 1; movzx ecx, ah; {LOOK_UP}", ["mov"]),
    "zeroed": (f"mov ecx, [rsi]; xor ecx, ecx; {LOOK_UP}", []),
    "swapped in": (f"mov eax, [rsi]; xchg eax, ecx; {LOOK_UP}", ["mov"]),
    "swapped out": (f"mov ecx, [rsi]; xchg eax, ecx; {LOOK_UP}", []),
    "secret borrow": (f"cmp eax, [rsi]; sbb ecx, ecx; {LOOK_UP}", ["mov"]),
    "public borrow": (f"mov ecx, [rsi]; cmp eax, 1; sbb ecx, ecx; {LOOK_UP}", []),
    "carry outlives inc": ("cmp eax, [rsi]; inc edx; jz short $+2; jc short $+2", ["jb"]),
    "flags outlive a shift": ("cmp eax, [rsi]; shl edx, cl; jz short $+2", ["je"]),
    "flags outlive rorx": ("cmp eax, 1; rorx edx, [rsi], 3; jz short $+2", []),
    "not moved": (f"mov ecx, [rsi]; cmp eax, 1; cmovz ecx, eax; {LOOK_UP}", ["mov"]),
    "parked": (f"movd mm1, [rsi]; movd ecx, mm1; {LOOK_UP}", ["mov"]),
    "spilled vector": (f"movdqu xmm0, [rsi]; movdqu [rsp], xmm0; mov ecx, [rsp + 12]; {LOOK_UP}", ["mov"]),
    "slot reused": (f"mov eax, [rsi]; mov [rsp], eax; mov [rsp], ebx; mov ecx, [rsp]; {LOOK_UP}", []),
    "byte of a slot": (f"mov eax, [rsi]; mov [rsp], eax; mov [rsp], bl; mov ecx, [rsp]; {LOOK_UP}", ["mov"]),
    "one path": (f"mov ecx, [rsi]; test eax, eax; jz on; xor ecx, ecx; on: {LOOK_UP}", ["mov"]),
    "next trip": (f"top: {LOOK_UP}; mov ecx, ebx; mov ebx, [rsi]; dec eax; jnz top", ["mov"]),
    "gather": (f"vmovdqu ymm1, [rsi]; {GATHER}", ["vpgatherdd"]),
    "gather by a mask": (f"vmovdqu ymm3, [rsi]; {GATHER}", ["vpgatherdd"]),
    "public gather": (f"vmovdqu ymm3, [rsi]; vpcmpeqd ymm3, ymm3, ymm3; {GATHER}", []),
    "upper half kept": (f"vmovdqu ymm1, [rsi]; pxor xmm1, xmm1; {GATHER}", ["vpgatherdd"]),
    "upper half cleared": (f"vmovdqu ymm1, [rsi]; vpxor xmm1, xmm1, xmm1; {GATHER}", []),
    "permutes": ("vmovdqu32 zmm1, [rsi]; vpshufb zmm2, zmm3, zmm1; vpermi2d zmm1, zmm3, [rdi]", []),
    "masked permute": ("vptestmd k1, zmm0, [rsi]; vpermi2d zmm1{k1}, zmm3, [rdi]", []),
    "masked load": ("vptestmd k1, zmm0, [rsi]; vmovdqu32 zmm1{k1}, [rdi]", ["vmovdqu32"]),
    "load masked by a vector": ("vmovdqu ymm1, [rsi]; vpmaskmovd ymm0, ymm1, [rdi]", ["vpmaskmovd"]),
    "full mask": ("kmovw k1, [rsi]; kxnorw k1, k1, k1; vpgatherdd zmm2{k1}, [rdi + zmm1*4]", []),
    "merged": (f"vmovdqu32 zmm1, [rsi]; vmovdqa32 zmm1{{k1}}, zmm4; {GATHER}", ["vpgatherdd"]),
    "remainder": ("mov edx, [rsi]; div ecx", ["div"]),
}  # fmt: skip
REGIONS = {iced.Register.RSI: DATA, iced.Register.RDI: "T", iced.Register.RSP: "%slot"}


@pytest.mark.parametrize("case", CASES)
def test_instructions(case):
    code, expected = CASES[case]
    lines = "\n".join(["bits 64", *code.split(";"), "ret"])
    text = run_tool([need("nasm"), "-f", "bin", "code.asm"], {"code.asm": lines.encode()})
    placed = []
    for made in iced.Decoder(64, text):
        region = REGIONS.get(made.memory_base)
        operands = (Mem(region, ESP, made.memory_displacement),) if region else ()
        placed.append(Placed(Instruction("", operands), made.ip, made.len))
    tables = {"T": Table(1, (0,))}
    assembly = Assembly([Routine("Enc", True, [])], tables, False, 64, text, {"Enc": placed}, {"Enc": 0})
    leaks = leaks_in_code(assembly, Layout((), 0), load_machine("avx512"))
    assert [leak.operation for leak in leaks] == expected
