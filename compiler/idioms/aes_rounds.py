"""Finds the rounds of AES, written with bytes, matrices or tables of words.

A state is 16 look-ups whose indices come from the 16 places of one row. Any byte that is wanted, and that is
one of that state's results with whole bytes xored in, comes from the instruction.
"""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from functools import cache, partial, reduce
from typing import NamedTuple, cast

from roundsmith.compiler.idioms.affine import Affine, Forms, columns_of, entries_read, mapped, summed
from roundsmith.compiler.idioms.on_demand import Maker
from roundsmith.compiler.idioms.rows import inversely_mixed, row_of
from roundsmith.compiler.idioms.tracing import Byte
from roundsmith.compiler.ir.aes import BOX, INVERSE_BOX, MIXES
from roundsmith.compiler.ir.core import Block, Module, Op
from roundsmith.compiler.ir.operations import field_product
from roundsmith.compiler.ir.regions import DATA
from roundsmith.compiler.ir.rewriter import Rewriter
from roundsmith.compiler.ir.vectors import ROW

_BYTES, _MODULUS = 16, 0x11B
_NAMES = {1: "aes{}_round", -1: "aes_inv{}_round"}


class _Substitution(NamedTuple):
    direction: int
    index: Op  # type: ignore[assignment]  # It hides `tuple.index`.


class _Result(NamedTuple):
    """One byte of what an instruction makes of a state, with no key."""

    state: tuple[int, ...]
    """The number of each byte's substitution."""
    mixes: bool
    position: int


@cache
def _after_a_box(entries: tuple[int, ...]) -> tuple[int, tuple[int, ...]] | None:
    """The direction of the S-box, and the affine table that follows it."""
    for direction, undone in (1, INVERSE_BOX), (-1, BOX):
        if columns_of(after := tuple(entries[x] for x in undone)) and len(set(after)) > 1:
            return direction, after
    return None


def find_aes_rounds(module: Module, block: Block) -> Mapping[Op, Maker]:
    boxes = {
        op: box
        for op in block.ops
        if (entries := entries_read(module, op)) and (box := _after_a_box(entries))
    }
    return _Finder(module, block, boxes).makers() if len(boxes) >= _BYTES else {}


class _Finder:
    def __init__(self, module: Module, block: Block, boxes: Mapping[Op, tuple[int, tuple[int, ...]]]) -> None:
        self.block, self.affine = block, Affine(module)
        self.wanted = list(block.results)
        self.numbers: dict[tuple[int, Forms], int] = {}
        self.substituted = 0
        """All the unknowns that are an S-box's output."""
        for op in block.ops:
            if op in boxes:
                direction, after = boxes[op]
                number = self._number(_Substitution(direction, op.args[1]))
                self.affine.forms[op] = mapped(
                    columns_of(after) or [], self.affine.byte(number), op.bits, after[0]
                )
            if op in boxes or not self.affine.follow(op):
                self.wanted += [arg for arg in op.args if arg.bits > 0]
        self.results: dict[Forms, _Result] = {}
        self.keys: dict[int, Forms] = {}
        """For a substitution, what is xored to it before it is mixed."""

    def _number(self, substitution: _Substitution) -> int:
        key = substitution.direction, self.affine.of(substitution.index)[:8]
        if key not in self.numbers:
            self.substituted |= sum(self.affine.fresh(substitution))
            self.numbers[key] = len(self.affine.unknowns) - 1
        return self.numbers[key]

    def _split(self, forms: Forms) -> tuple[Forms, Forms]:
        """The part from S-boxes, and the rest."""
        return tuple(x & self.substituted for x in forms), tuple(x & ~self.substituted for x in forms)

    def _place(self, index: Forms) -> tuple[Hashable, int] | None:
        """A row that the index comes from, and its position there."""
        boxed, rest = self._split(index)
        if any(boxed):
            return (found[:2], found.position) if (found := self.results.get(boxed)) else None
        places: list[tuple[bool, Hashable, int]] = []
        for op, n in (
            cast(Byte, self.affine.unknowns[number]) for number in (self.affine.as_bytes(rest) or [[]])[0]
        ):
            if op.opcode == "load":
                row, position = divmod(op.access.offset + n, _BYTES)
                places.append((op.access.region != DATA, (op.args, op.access.region, row), position))
            elif op in self.block.parameters:
                alike = [
                    each for each in self.block.parameters[bool(self.block.results) :] if each.bits == op.bits
                ]
                row, position = divmod(alike.index(op) * op.bits // 8 + n, _BYTES) if op in alike else (-1, 0)
                places.append((False, (op.bits, row), position))
        return min(places, key=lambda place: place[0])[1:] if places else None

    def _mixed(self, direction: int, given: Sequence[Forms], position: int) -> Forms:
        """One byte of the round's linear layer."""
        moved = (position & 12 | (position + n) % 4 for n in range(4))
        terms = (given[(at + 4 * direction * (at % 4)) % _BYTES] for at in moved)
        products = (
            [field_product(factor, 1 << bit, _MODULUS) for bit in range(8)] for factor in MIXES[direction]
        )
        return summed(*(mapped(columns, term, 8) for columns, term in zip(products, terms, strict=True)))

    def _find_states(self) -> None:
        rows: dict[Hashable, dict[int, int]] = defaultdict(dict)
        for (direction, index), number in self.numbers.items():
            if place := self._place(index):
                (row := rows[direction, place[0]])[place[1]] = number
                if len(row) == _BYTES:
                    state = tuple(row[position] for position in range(_BYTES))
                    given = [self.affine.byte(number) for number in state]
                    for at in range(_BYTES):
                        self.results[self._mixed(direction, given, at)] = _Result(state, True, at)
                        self.results[given[(at + 4 * direction * (at % 4)) % _BYTES]] = _Result(
                            state, False, at
                        )

    def makers(self) -> dict[Op, Maker]:
        self._find_states()
        alone = {self.affine.byte(number): number for number in self.numbers.values()}
        for forms in self.affine.forms.values():
            for boxed, rest in (self._split(forms[low : low + 8]) for low in range(0, len(forms) - 7, 8)):
                if boxed in alone and any(rest) and self.affine.as_bytes(rest):
                    self.keys.setdefault(alone[boxed], rest)
        made: dict[Op, Maker] = {}
        for op in self.wanted:
            forms = self.affine.forms.get(op, ())
            if any(form & self.substituted for form in forms) and op.bits % 8 == 0:
                pieces = [self._maker(forms[low : low + 8]) for low in range(0, op.bits, 8)]
                if all(pieces):
                    made[op] = partial(_joined, cast(list[Maker], pieces))
        return made

    def _maker(self, forms: Forms) -> Maker | None:
        boxed, rest = self._split(forms)
        if not any(boxed):
            return self._plain(rest)
        if (result := self.results.get(boxed)) is None:
            return None
        direction, keys = self._substitution(result.state[0]).direction, []
        if not self._plain(rest) and result.mixes and direction < 0:
            # The plain inverse cipher adds its key before it mixes.
            keys = [self.keys.get(number, (0,) * 8) for number in result.state]
            rest = summed(rest, self._mixed(direction, keys, result.position))
        added = self._plain(rest)
        return added and partial(
            self._from_the_instruction, result, [*filter(None, map(self._plain, keys))], added
        )

    def _substitution(self, number: int) -> _Substitution:
        return cast(_Substitution, self.affine.unknowns[number])

    def _plain(self, forms: Forms) -> Maker | None:
        if (found := self.affine.as_bytes(forms)) is None:
            return None
        terms = [cast(Byte, self.affine.unknowns[number]) for number in found[0]]
        return lambda at: reduce(
            at.b.xor, (at.b.field(at.value(op), 8 * n, 8, 8) for op, n in terms), at.b.const(found[1], 8)
        )

    def _from_the_instruction(self, result: _Result, keys: Sequence[Maker], added: Maker, at: Rewriter) -> Op:
        b, key, substitutions = at.b, at.b.const(0, ROW), [*map(self._substitution, result.state)]
        state = row_of(b, [b.resize(at.value(each.index), 8) for each in substitutions])
        if keys:
            moved = row_of(b, [keys[(n - 4 * (n % 4)) % _BYTES](at) for n in range(_BYTES)])
            key = inversely_mixed(b, moved)
        name = _NAMES[substitutions[0].direction].format("" if result.mixes else "_last")
        return b.xor(b.field(b.vector((name, ROW), [state, key], ROW), 8 * result.position, 8, 8), added(at))


def _joined(pieces: Sequence[Maker], at: Rewriter) -> Op:
    b, bits = at.b, 8 * len(pieces)
    return reduce(b.or_, (b.shl(b.resize(piece(at), bits), 8 * n) for n, piece in enumerate(pieces)))
