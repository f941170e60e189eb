"""Links one i386 or x86-64 object at a fixed address, so that running a kernel needs no system linker."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from roundsmith.compiler.ir.stack import PAGE
from roundsmith.errors import KernelFault, UndefinedSymbols
from roundsmith.run.linking import elf

DEFAULT_BASE = 0x0800_0000

_GOT_SYMBOL = "_GLOBAL_OFFSET_TABLE_"
_NONE, _ABSOLUTE, _PC32, _GOT32, _PLT32, _GOTOFF, _GOTPC, _GOT32X = 0, 1, 2, 3, 4, 9, 10, 43
_ABSOLUTE64, _ZERO_EXTENDED, _SIGN_EXTENDED, _PC64 = 1, 10, 11, 24
_GOT_RELATIVE = {32: (_GOT32, _GOT32X), 64: (9, 41, 42)}


@dataclass(frozen=True)
class Section:
    name: str
    start: int
    end: int
    writable: bool
    executable: bool


@dataclass(frozen=True)
class Image:
    base: int
    data: bytes
    """Memory from `base` on. Sections with different permissions share no page."""
    symbols: Mapping[str, int]
    """Local symbols too."""
    exports: frozenset[str]
    sections: tuple[Section, ...]
    pointers: Mapping[int, int]
    """Where the image holds an address, and that address: how to find the targets of a jump table."""
    executable_stack: bool
    text_relocations: tuple[int, ...]
    """The places that a loader would have to patch in read-only memory."""
    bits: int = 32

    def read(self, address: int, size: int) -> bytes:
        return self.data[address - self.base : address - self.base + size]

    def section_at(self, address: int) -> Section | None:
        return next((section for section in self.sections if section.start <= address < section.end), None)

    def locate(self, address: int) -> str:
        """An address as `symbol+0x12`."""
        section = self.section_at(address)
        if section is None:
            return f"{address:#x}"
        inside = ((at, name) for name, at in self.symbols.items() if section.start <= at <= address)
        below = [(at, name in self.exports, name) for at, name in inside]
        start, _, name = max(below, default=(section.start, False, section.name))
        return f"{name}+{address - start:#x}" if address > start else name

    def segments(self) -> list[elf.Segment]:
        spans: dict[tuple[bool, bool], tuple[int, int]] = {}
        for section in self.sections:
            permissions = (section.writable, section.executable)
            start, _ = spans.get(permissions, (section.start - section.start % PAGE, 0))
            spans[permissions] = (start, elf.round_up(section.end, PAGE))
        return [
            elf.Segment(at, end - at, self.read(at, end - at), *mode) for mode, (at, end) in spans.items()
        ]


def link(obj: bytes, base: int = DEFAULT_BASE, *, library: bytes | None = None) -> Image:
    """Lays `obj` out from `base`. `library` is a second object that supplies what the first lacks."""
    if base % PAGE:
        raise ValueError(f"the base address {base:#x} is not a multiple of {PAGE}")
    objects = [_with_common_sections(elf.read_object(o)) for o in (obj, library) if o is not None]
    return _Linker(objects, base).image()


def undefined_symbols(obj: bytes) -> list[str]:
    return _undefined(elf.read_object(obj))


def _undefined(parsed: elf.ObjectFile) -> list[str]:
    return sorted({s.name for s in parsed.symbols if s.section == elf.UNDEFINED} - {"", _GOT_SYMBOL})


def _with_common_sections(parsed: elf.ObjectFile) -> elf.ObjectFile:
    """Gives each common symbol a section of its own, so that nothing later treats it specially."""
    for index, symbol in enumerate(parsed.symbols):
        if symbol.section == elf.COMMON:
            parsed.symbols[index] = replace(symbol, section=len(parsed.sections), value=0)
            zeros = elf.ObjectSection(".bss", bytes(symbol.size), max(symbol.value, 1), True, True, False)
            parsed.sections.append(zeros)
    return parsed


class _Linker:
    def __init__(self, objects: list[elf.ObjectFile], base: int) -> None:
        self.objects = objects
        self.base = base
        self.memory = bytearray()
        self.sections: list[Section] = []
        self.starts: dict[tuple[int, int], int] = {}
        self.pointers: dict[int, int] = {}
        self.text_relocations: list[int] = []
        self.exports: dict[str, int] = {}
        self.got_slots: dict[int, int] = {}
        self.got = base
        self.bits = objects[0].bits
        self.data_references: set[int] = set()
        self.relative_entries: dict[int, int] = {}

    def image(self) -> Image:
        self._lay_out()
        symbols: dict[str, int] = {}
        for unit, parsed in reversed(list(enumerate(self.objects))):
            for symbol in parsed.symbols:
                if symbol.name and (unit, symbol.section) in self.starts:
                    symbols[symbol.name] = self.starts[unit, symbol.section] + symbol.value
                    if symbol.is_global:
                        self.exports[symbol.name] = symbols[symbol.name]
        missing = [name for parsed in self.objects for name in _undefined(parsed) if name not in self.exports]
        if missing:
            raise UndefinedSymbols(missing)
        for unit, parsed in enumerate(self.objects):
            for relocation in parsed.relocations:
                if (unit, relocation.section) in self.starts and relocation.kind != _NONE:
                    (self._relocate if self.bits == 32 else self._relocate64)(unit, relocation)
        # An entry of an x86-64 jump table counts from the table's start, which the code refers to.
        for place, distance in self.relative_entries.items():
            table = max((start for start in self.data_references if start <= place), default=place)
            self.pointers[place] = table + distance
        notes = [section for section in self.objects[0].sections if section.name == ".note.GNU-stack"]
        return Image(
            self.base, bytes(self.memory), symbols | self.exports, frozenset(self.exports),
            tuple(self.sections), self.pointers, executable_stack=not notes or notes[0].executable,
            text_relocations=tuple(self.text_relocations), bits=self.bits,
        )  # fmt: skip

    def _lay_out(self) -> None:
        slots = sum(r.kind in _GOT_RELATIVE[self.bits] for parsed in self.objects for r in parsed.relocations)
        for writable, executable in ((False, True), (False, False), (True, False), (True, True)):
            self._pad(PAGE)
            if not writable and not executable:
                self.got = self._append(elf.ObjectSection(".got", bytes(8 * slots), 8, True, False, False))
            for unit, parsed in enumerate(self.objects):
                for index, section in enumerate(parsed.sections):
                    # Only a loader writes .data.rel.ro.
                    is_writable = section.writable and not section.name.startswith(".data.rel.ro")
                    if section.loaded and (is_writable, section.executable) == (writable, executable):
                        self.starts[unit, index] = self._append(replace(section, writable=writable))

    def _pad(self, align: int) -> None:
        self.memory += bytes(-(self.base + len(self.memory)) % align)

    def _append(self, section: elf.ObjectSection) -> int:
        if section.data:
            self._pad(section.align)
        start = self.base + len(self.memory)
        self.memory += section.data
        if section.data:
            end = start + len(section.data)
            self.sections.append(Section(section.name, start, end, section.writable, section.executable))
        return start

    def _address(self, unit: int, symbol: elf.Symbol) -> int:
        if symbol.name == _GOT_SYMBOL:
            return self.got
        if symbol.section == elf.UNDEFINED:
            return self.exports.get(symbol.name, 0)
        if symbol.section == elf.ABSOLUTE:
            return symbol.value
        if (unit, symbol.section) not in self.starts:
            raise KernelFault(f"the kernel refers to {symbol.name or 'a section'}, which is never loaded")
        return self.starts[unit, symbol.section] + symbol.value

    def _relocate(self, unit: int, relocation: elf.Relocation) -> None:
        place = self.starts[unit, relocation.section] + relocation.offset
        offset = place - self.base
        address = self._address(unit, self.objects[unit].symbols[relocation.symbol])
        addend = int.from_bytes(self.memory[offset : offset + 4], "little", signed=True)
        section = self.objects[unit].sections[relocation.section]
        if relocation.kind == _ABSOLUTE and not section.writable:
            self.text_relocations.append(place)
        if relocation.kind in (_ABSOLUTE, _GOTOFF):
            self.pointers[place] = address + addend
            value = address - (self.got if relocation.kind == _GOTOFF else 0)
        elif relocation.kind in (_PC32, _PLT32):
            value = address - place
        elif relocation.kind == _GOTPC:
            value = self.got - place
        elif relocation.kind in (_GOT32, _GOT32X):
            slot = self._got_slot(address)
            has_base_register = self.memory[offset - 1] & 0xC7 != 0x05
            value = slot - (self.got if has_base_register else 0)
        else:
            cause = f"{section.name}+{relocation.offset:#x} has a relocation of type {relocation.kind}"
            raise KernelFault(f"{cause}; a kernel may use only 32-bit addresses, and no thread-local data")
        self._store(place, value + addend)

    def _relocate64(self, unit: int, relocation: elf.Relocation) -> None:
        place, kind = self.starts[unit, relocation.section] + relocation.offset, relocation.kind
        address = self._address(unit, self.objects[unit].symbols[relocation.symbol])
        section = self.objects[unit].sections[relocation.section]
        where, size = f"{section.name}+{relocation.offset:#x}", 8 if kind in (_ABSOLUTE64, _PC64) else 4
        if kind in (_ABSOLUTE64, _ZERO_EXTENDED, _SIGN_EXTENDED):
            value = self.pointers[place] = address + relocation.addend
            if size == 4 or not section.writable:
                self.text_relocations.append(place)
        elif kind in (_PC32, _PLT32, _PC64):
            value = address + relocation.addend - place
            if section.executable:
                self.data_references.add(place + size + value)
            elif section.name != ".eh_frame":
                self.relative_entries[place] = value
        elif kind in _GOT_RELATIVE[64]:
            value = self._got_slot(address) + relocation.addend - place
        else:
            allowed = "a kernel may use only the small code model, and no thread-local data"
            raise KernelFault(f"{where} has a relocation of type {kind}; {allowed}")
        if size == 4 and not -(1 << 31) <= value < 1 << 31:
            raise KernelFault(f"{where} holds an address in 32 bits; make it relative to rip")
        self._store(place, value, size)

    def _got_slot(self, address: int) -> int:
        size = self.bits // 8
        slot = self.got_slots.setdefault(address, self.got + size * len(self.got_slots))
        self._store(slot, address, size)
        self.pointers[slot] = address
        return slot

    def _store(self, address: int, value: int, size: int = 4) -> None:
        offset = address - self.base
        self.memory[offset : offset + size] = (value % (1 << 8 * size)).to_bytes(size, "little")
