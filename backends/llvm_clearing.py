"""The functions of LLVM IR that clear the stack and the registers. `clearing.py` has the method."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir

from roundsmith.backends import clearing
from roundsmith.backends.platform import Platform

_BYTE, _POINTER, _VOID = ir.IntType(8), ir.PointerType(), ir.VoidType()
_STORES_A_TRIP = 4
Declare = Callable[[str, Any], Any]
"""Adds an internal function of this name and type."""


class VolatileStore(ir.StoreInstr):  # type: ignore[misc]
    """llvmlite has no way to ask for one."""

    def descr(self, buffer: list[str]) -> None:
        super().descr(buffer)
        buffer[-1] = buffer[-1].replace("store ", "store volatile ", 1)


def local(b: Any, kind: Any, count: Any = None) -> Any:
    place = b.alloca(kind, count)
    place.type = _POINTER
    return place


def keep(b: Any, place: Any) -> None:
    """As if something read it, and all memory."""
    b.asm(ir.FunctionType(_VOID, [_POINTER]), "", "r,~{memory}", [place], side_effect=True)


def zero(b: Any, zeroing: clearing.Zeroing) -> None:
    clobbered = ",".join(f"~{{{name}}}" for name in (*zeroing.registers, "flags", "memory"))
    b.asm(ir.FunctionType(_VOID, []), "; ".join(zeroing.lines), clobbered, [], side_effect=True)


class Clearing:
    def __init__(self, platform: Platform, declare: Declare) -> None:
        self.platform, self.declare, self.size_type = platform, declare, ir.IntType(platform.bits)
        self.is_x86 = platform.triple.startswith(("x86_64", "i386", "i486", "i586", "i686"))
        self.reach, self._clear = self._reaching(), self._clearing()

    def _started(self, name: str, parameter: Any) -> tuple[Any, Any, Any]:
        """The function, its builder, and an address in its frame."""
        function = self.declare(name, ir.FunctionType(_VOID, [parameter]))
        b = ir.IRBuilder(function.append_basic_block("entry"))
        keep(b, here := local(b, _BYTE))
        return function, b, b.ptrtoint(here, self.size_type)

    def _reaching(self) -> Any:
        function, b, here = self._started("reach", _POINTER)
        function.calling_convention = "fastcc"
        lowest = b.load(function.args[0], typ=self.size_type)
        b.store(b.select(b.icmp_unsigned("<", here, lowest), here, lowest), function.args[0])
        b.ret_void()
        return function

    def _clearing(self) -> Any:
        function, b, here = self._started(clearing.CLEARER, number := self.size_type)
        has_sse = self.is_x86 and self.platform.bits == 64
        unit, size = (ir.VectorType(ir.IntType(32), 4), 16) if has_sse else (number, number.width // 8)
        used = b.select(
            b.icmp_unsigned(">", here, function.args[0]), b.sub(here, function.args[0]), number(0)
        )
        length = b.and_(b.add(used, number(clearing.MARGIN)), number(-size * _STORES_A_TRIP))
        area, before = local(b, _BYTE, length), b.block
        b.branch(top := b.append_basic_block("clear"))
        b.position_at_end(top)
        left = first = b.phi(number)
        for _ in range(_STORES_A_TRIP):
            left = b.sub(left, number(size))
            b.store(unit(None), b.gep(area, [left], source_etype=_BYTE), align=1).__class__ = VolatileStore
        first.add_incoming(length, before)
        first.add_incoming(left, top)
        b.cbranch(b.icmp_unsigned("!=", left, number(0)), top, done := b.append_basic_block("done"))
        b.position_at_end(done)
        b.ret_void()
        return function

    def export(self, entry: Any, body: Any) -> None:
        """Gives `entry` its code. `body` takes the same, and where to note the stack's depth."""
        spaced = self.declare(entry.name + ".spaced", body.ftype)
        b = ir.IRBuilder(spaced.append_basic_block("entry"))
        gap = local(b, ir.ArrayType(_BYTE, clearing.GAP))
        result = b.call(body, spaced.args)
        keep(b, gap)
        b.ret_void() if result.type == _VOID else b.ret(result)
        b = ir.IRBuilder(entry.append_basic_block("entry"))
        b.store(self.size_type(-1), lowest := local(b, self.size_type))
        result = b.call(spaced, [*entry.args, lowest])
        if self.is_x86:
            bits = self.platform.bits
            zero(b, clearing.vectors(bits) | clearing.general(bits) if bits == 64 else clearing.general(bits))
        elif self.platform.triple.startswith(("aarch64", "arm64")):
            set.add(spaced.attributes, '"zero-call-used-regs"="all"')
        b.call(self._clear, [b.load(lowest, typ=self.size_type)])
        b.ret_void() if result.type == _VOID else b.ret(result)
