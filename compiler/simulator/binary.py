"""Times a function in a linked, freestanding ELF file."""

import io
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from elftools.elf.constants import P_FLAGS
from elftools.elf.elffile import ELFFile

from roundsmith.compiler.machines import Machine
from roundsmith.compiler.simulator.simulation import Simulation, simulate
from roundsmith.compiler.simulator.tracer import INSTRUCTION_LIMIT, Segment, TraceError, Tracer
from roundsmith.dsl.diagnostics import InputError, bad_input

_LINK = "link it with 'gcc -static -nostdlib', adding -m32 for x86-32"
_ARCHITECTURES = ((32, "EM_386"), (64, "EM_X86_64"))
_MOST_MEMORY = 1 << 30


@dataclass(frozen=True)
class Binary:
    segments: tuple[Segment, ...]
    symbols: dict[str, int]
    bits: int


def time_binary(
    path: str | Path, symbol: str, machine: Machine, recorded_uops: int = 0, limit: int = INSTRUCTION_LIMIT
) -> Simulation:
    """Calls `symbol` twice with no arguments, and times the second call."""
    binary = read_binary(path)
    if binary.bits != machine.bits:
        cause = f"this is x86-{binary.bits} code, not x86-{machine.bits} as {machine.name} runs"
        raise bad_input(path, cause, f"compile it with -m{machine.bits}, or use a {binary.bits}-bit target")
    if symbol not in binary.symbols:
        close = get_close_matches(symbol, binary.symbols, n=1)
        in_general = "name a function that 'nm' lists, in an unstripped file"
        fix = f"did you mean '{close[0]}'?" if close else in_general
        raise bad_input(path, f"there is no symbol '{symbol}'", fix)
    try:
        tracer = Tracer(binary.segments, binary.bits)
        first = tracer.trace(binary.symbols[symbol], limit=limit)
        second = tracer.trace(binary.symbols[symbol], limit=limit)
    except TraceError as problem:
        raise bad_input(path, f"'{symbol}' {problem.cause}", problem.fix) from None
    return simulate(second, machine, warm_up=first, recorded_uops=recorded_uops)


def read_binary(path: str | Path) -> Binary:
    try:
        content = Path(path).read_bytes()
    except OSError as problem:
        fix = "give the path of an ELF file"
        raise bad_input(path, f"cannot read this file: {problem.strerror}", fix) from None
    if not content.startswith(b"\x7fELF"):
        raise bad_input(path, "this is not an ELF file", _LINK)
    try:
        return _load(path, ELFFile(io.BytesIO(content)), content)
    except InputError:
        raise
    except Exception as problem:  # pyelftools raises all kinds on a damaged file.
        raise bad_input(path, f"this ELF file is damaged ({problem})", "link it again") from None


def _load(path: str | Path, elf: Any, content: bytes) -> Binary:
    if (elf.elfclass, elf["e_machine"]) not in _ARCHITECTURES:
        cause = f"this is {elf.elfclass}-bit {elf.get_machine_arch()} code, not x86-32 or x86-64"
        raise bad_input(path, cause, "compile it for x86, with -m32 or -m64")
    if elf["e_type"] not in ("ET_EXEC", "ET_DYN"):
        raise bad_input(path, "this file is not linked", _LINK)
    for dynamic in elf.iter_segments("PT_DYNAMIC"):
        if any(
            tag.entry.d_tag in ("DT_NEEDED", "DT_JMPREL", "DT_RELR") for tag in dynamic.iter_tags()
        ) or any(tag.entry.d_val for size in ("DT_RELSZ", "DT_RELASZ") for tag in dynamic.iter_tags(size)):
            raise bad_input(path, "this file needs a dynamic loader", _LINK)
    segments = []
    for header in elf.iter_segments("PT_LOAD"):
        data = content[header["p_offset"] : header["p_offset"] + header["p_filesz"]]
        segment = Segment(header["p_vaddr"], data, bool(header["p_flags"] & P_FLAGS.PF_W), header["p_memsz"])
        if elf.elfclass == 64 and segment.end > 1 << 31:
            raise bad_input(path, "this file lies above 2 GiB", "link it at the usual address")
        if len(data) != header["p_filesz"] or segment.end > 1 << 32:
            raise bad_input(path, "this ELF file is damaged (a segment is out of range)", "link it again")
        segments.append(segment)
    if sum(segment.end - segment.address for segment in segments) > _MOST_MEMORY:
        raise bad_input(path, "this file needs more than 1 GiB of memory", "make its data smaller")
    # Global symbols follow local ones, and so win.
    tables = (table for kind in ("SHT_DYNSYM", "SHT_SYMTAB") for table in elf.iter_sections(kind))
    defined = (s for table in tables for s in table.iter_symbols() if s.name and s["st_shndx"] != "SHN_UNDEF")
    symbols = {s.name: s["st_value"] for s in defined if s["st_info"]["type"] != "STT_FILE"}
    return Binary(tuple(segments), symbols, elf.elfclass)
