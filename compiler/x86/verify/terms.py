"""Symbolic values for the checker.

A value is a number modulo a large prime. Sums and products are real ones, so every rearrangement of them
agrees, and anything else is a hash of its operands. Widening a word from 32 bits to 64 is such a hash too, so
sums of the two widths never agree.
"""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import permutations
from typing import cast

from roundsmith.compiler.ir.core import mask, signed
from roundsmith.compiler.ir.regions import DATA
from roundsmith.compiler.ir.vectors import reordered_table
from roundsmith.compiler.x86.isa.vectors import BY_MNEMONIC
from roundsmith.compiler.x86.select.neighbours import Neighbours

PRIME = (1 << 127) - 1
_NEARBY = 1 << 40


def _as_constant(value: int) -> int | None:
    return value if value < 1 << 64 else value - PRIME if PRIME - value < 1 << 64 else None


class Terms:
    def __init__(self) -> None:
        self.shapes: dict[int, tuple[object, ...]] = {}
        self.data_bases: set[int] = set()
        self.ones: dict[int, int] = {}

    def term(self, *shape: object) -> int:
        value = int.from_bytes(hashlib.blake2b(repr(shape).encode(), digest_size=16).digest()) % PRIME
        self.shapes[value] = shape
        return value

    def shape(self, value: int, name: str) -> Sequence[int] | None:
        found = self.shapes.get(value, ("",))
        return cast(Sequence[int], found[1:]) if found[0] == name else None

    def limit(self, value: int, ones: int) -> None:
        """Notes which bits can be set, in a widened word's lower half too."""
        for word in (value, *(self.shape(value, "widened") or ())):
            self.ones.setdefault(word, ones)

    def widened(self, word: int) -> int:
        """A sum of constants that has wrapped stays a term, so that narrowing gives the same sum back."""
        known = _as_constant(word)
        is_narrow = known is not None and known == signed(known & mask(32), 32)
        return known & mask(32) if known is not None and is_narrow else self.term("widened", word)

    def narrowed(self, word: int) -> int:
        inner = self.shape(word, "widened")
        return inner[0] if inner else self.field(word, 0, 32, 64, 32)

    def binary(self, name: str, a: int, b: int, bits: int = 32) -> int:
        if name in ("add", "sub", "mul"):
            return (a + b if name == "add" else a - b if name == "sub" else a * b) % PRIME
        for word, low_bits in ((a, b), (b, a)) if name == "and" else ():
            if 0 < low_bits < 1 << bits - 1 and not low_bits & (low_bits + 1):
                return self.field(word, 0, low_bits.bit_length(), bits, bits)
        if name == "xor":
            return self._xor(a, b)
        if name in ("and", "or"):
            items = sorted({item for side in (a, b) for item in self.shape(side, name) or [side]})
            return self.term(name, *items) if len(items) > 1 else items[0]
        if b >= bits:
            return self.term(f"{name} by", a, b)
        if name == "shl":
            return (a << b) % PRIME
        if name == "shr":
            return self.field(a, b, bits - b, bits, bits)
        word, before, _ = self.shape(a, "rol") or (a, 0, bits)
        count = (before + (b if name == "rol" else -b)) % bits
        return self.term("rol", word, count, bits) if count else word

    def _xor(self, a: int, b: int) -> int:
        """Is known by the xor of its operands' hashes, so repeats cancel and a long chain stays short."""
        total = 0
        for side in filter(None, (a, b)):
            total ^= (self.shape(side, "xor") or [self.term("xored", side)])[0]
        return (self.shape(total, "xored") or [self.term("xor", total)])[0] if total else 0

    def field(self, word: int, low: int, width: int, bits: int = 32, result_bits: int = 32) -> int:
        """Of a word of `bits`."""
        if (known := _as_constant(word)) is not None:
            if (low, width, bits, result_bits) == (0, 32, 32, 64):
                return self.widened(word)
            return signed((known & mask(bits)) >> low & mask(width), result_bits) % PRIME
        if inner := self.shape(word, "widened"):
            return self.field(inner[0], low, min(width, 32 - low), 32, result_bits) if low < 32 else 0
        if inner := self.shape(word, "field"):
            return self.field(inner[0], inner[1] + low, min(width, inner[2] - low), inner[3], result_bits)
        if (turned := self.shape(word, "rol")) and (low - turned[1]) % bits + width <= bits:
            return self.field(turned[0], (low - turned[1]) % bits, width, bits, result_bits)
        ones = self.ones.get(word, mask(bits))
        width = (ones >> low & mask(width)).bit_length()
        is_whole = low == 0 and not ones >> width and (bits == 32 or width > 32)
        value = word if is_whole else self.term("field", word, low, width, bits)
        return self.widened(value) if result_bits == 64 and width <= 32 else value

    def vector(self, name: str, operands: Sequence[int], immediates: Sequence[int], size: int) -> int:
        if name == "vpternlogd":
            orders = permutations(range(3))
            arrangements = (
                ([operands[i] for i in order], [reordered_table(immediates[0], order)]) for order in orders
            )
            operands, immediates = min(arrangements)
        arranged = sorted(operands) if BY_MNEMONIC[name].operation.commutes else operands
        return self.term(name, *arranged, *immediates, 0 if BY_MNEMONIC[name].operation.gives_mask else size)

    def holds(self, relation: str, a: int, b: int) -> int:
        if relation == "eq":
            a, b = self.binary("xor", a, b) if b else a, 1
        return self.term("below", a, b)

    def carry(self, name: str, a: int, b: int) -> int:
        return self.term("carry", *sorted((a, b))) if name == "add" else self.holds("lt", a, b)

    def high(self, a: int, b: int) -> int:
        return self.term("high", *sorted((a, b)))


def _distance(address: int, base: int) -> int | None:
    """None unless they differ by a constant."""
    gap = (address - base + _NEARBY) % PRIME - _NEARBY
    return gap if gap < _NEARBY else None


class SymbolicMemory:
    """An access is known by its address, and by the earlier stores that may overlap it."""

    def __init__(self, terms: Terms) -> None:
        self.terms = terms
        self.stores: dict[str, Neighbours[int, tuple[int, int, int]]] = defaultdict(Neighbours)
        """Each store's offset, size and name. Its base is the first address stored to that is near it."""

    def _overlapping(self, region: str, address: int, size: int) -> list[int]:
        pointers, stores = self.terms.data_bases if region == DATA else (), self.stores[region]
        shifts = {0, *(first - second for first in pointers for second in pointers)}
        found = []
        for base in stores.bases():
            offsets = [at for shift in shifts if (at := _distance(address - shift, base)) is not None]
            rivals = stores.near(base, offsets[0], size) if offsets else stores.at(base)
            for other, other_size, name in rivals.values():
                if all(-other_size < other - offset < size for offset in offsets):
                    found.append(name)
        return sorted(found)

    def load(self, region: str, address: int, size: int) -> int:
        return self.terms.term("load", address, size, *self._overlapping(region, address, size))

    def store(self, region: str, address: int, size: int, value: int) -> None:
        name = self.terms.term("store", address, size, value, *self._overlapping(region, address, size))
        stores = self.stores[region]
        base = next((base for base in stores.bases() if _distance(address, base) is not None), address)
        offset = _distance(address, base) or 0
        stores.add(base, offset, size, (offset, size, name))

    def effects(self) -> Counter[int]:
        logs = self.stores.values()
        return Counter(name for log in logs for base in log.bases() for _, _, name in log.at(base).values())
