"""Finds a kernel that is one Horner chain over a field: `acc = (acc + block) * multiplier`.

Needs word IR. Such a kernel may take many blocks a step, with powers of the multiplier.
"""

from collections.abc import Iterator
from typing import NamedTuple

from roundsmith.compiler.idioms.tracing import bytes_of, known_value, traced
from roundsmith.compiler.ir.builder import Builder
from roundsmith.compiler.ir.core import CHAINED, POINTER, Access, Function, Op
from roundsmith.compiler.ir.loops import step_of
from roundsmith.compiler.ir.operations import OPERATIONS

_LONGEST = 120
Step = tuple[int, Op, Op, int]
"""The modulus, the multiplier, the word that is added, and a constant that is added too."""


class Chain(NamedTuple):
    """The kernel's arguments are the text, the count of blocks, and pointers to the state."""

    function: Function
    modulus: int
    is_binary: bool
    """Then the modulus is a polynomial."""
    accumulator: Op
    """Its load."""
    multiplier: Op
    """The same in every step, and made of constants and the state."""
    size: int
    order: tuple[int, ...]
    """For each byte of what a block adds, lowest first, its offset in the block."""
    is_reversed: bool
    """Whether the bits of all those bytes then go in the opposite order."""
    constant: int
    """What each step adds beside its block."""
    region: str

    @property
    def factors(self) -> list[Op]:
        """The loads that the multiplier is made of."""
        return [op for op in dict.fromkeys(_parts(self.multiplier)) if op.opcode == "load"]

    def pointer(self, b: Builder, load: Op) -> Op:
        """For a function with the same arguments."""
        return b.parameters[self.function.body.parameters.index(load.args[0])]

    def loaded(self, b: Builder) -> Op:
        load = self.accumulator
        return b.load(load.bits, self.pointer(b, load), load.access)

    def store(self, b: Builder, value: Op) -> None:
        b.store(
            b.resize(value, self.accumulator.bits), self.pointer(b, self.accumulator), self.accumulator.access
        )

    def made_multiplier(self, b: Builder, state: Op, ones: int = -1) -> Op:
        """`ones` are those of each load."""

        def made(op: Op) -> Op:
            if op.opcode == "const":
                return b.const(op.ones, op.bits)
            if op.opcode == "load":
                return b.load(op.bits, state, op.access, None, op.ones & ones)
            return b.compute(op.opcode, op.bits, tuple(map(made, op.args)), op.attr)

        return made(self.multiplier)

    def text(self, b: Builder, pointer: Op, offset: int, bits: int) -> Op:
        return b.load(bits, pointer, Access(self.region, offset, 0, bits // 8))


def _parts(op: Op) -> Iterator[Op]:
    yield op
    for arg in op.args if op.opcode in OPERATIONS else ():
        yield from _parts(arg)


def chain_of(function: Function) -> Chain | None:
    ops, given = list(function.body.walk()), function.body.parameters
    loops, effects = ([op for op in ops if op.opcode in kinds] for kinds in (("loop",), ("store", "call")))
    if not function.is_hot or len(loops) != 1 or len(effects) != 1 or loops[0].attr != CHAINED:
        return None
    (loop,), (store,), body = loops, effects, loops[0].blocks[0]
    if len(loop.args) != 3 or list(loop.args[1::-1]) != given[:2] or len(body.ops) > _LONGEST:
        return None
    first, (_, pointer, carried), following = loop.args[2], body.parameters, body.results[3]
    if first.opcode != "load" or (first.args, first.attr) != (store.args[:-1], store.attr):
        return None
    found = _binary(following, carried) or _prime(following, carried)
    if not found or not (size := step_of(body, pointer)) or pointer.bits != POINTER:
        return None
    modulus, multiplier, term, constant = found
    is_binary, is_reversed = following.opcode == "field_mul", term.opcode == "reverse_bits"
    order, regions = list[int](), set[str]()
    for position, (op, n) in enumerate(
        map(traced, bytes_of(*term.args) if is_reversed else _all_bytes(term))
    ):
        if (known := known_value((op, n))) is not None and not is_binary:
            constant += known << 8 * position
        elif op.opcode == "load" and op.args == (pointer,) and position == len(order):
            order.append(op.access.offset + n)
            regions.add(op.access.region)
        else:
            return None
    is_state = all(
        op.opcode != "load" or (len(op.args) == 1 and op.args[0] in given[2:]) for op in _parts(multiplier)
    )
    is_whole = sorted(order) == list(range(size)) and (is_binary or not is_reversed)
    if not is_whole or not is_state:
        return None
    chain = Chain(
        function, modulus, is_binary, first, multiplier, size, (*order,), is_reversed, constant, *regions
    )
    return chain if len({op.args[0] for op in chain.factors}) == 1 else None


def _all_bytes(word: Op) -> list[tuple[Op, int]]:
    return [(word, n) for n in range(-(-word.ones.bit_length() // 8))]


def _is_steady(op: Op) -> bool:
    return all(part.opcode in ("const", "load", *OPERATIONS) for part in _parts(op))


def _ordered(op: Op, carried: Op) -> tuple[Op, Op] | None:
    """Its operands, with first the only one that depends on the accumulator."""
    for x, y in (op.args, op.args[::-1]):
        if carried in _parts(x) and _is_steady(y):
            return x, y
    return None


def _binary(op: Op, carried: Op) -> Step | None:
    if op.opcode != "field_mul" or not (sides := _ordered(op, carried)):
        return None
    total, multiplier = sides
    if total.opcode == "xor" and carried in total.args:
        return op.attr[0], multiplier, total.args[total.args[0] is carried], 0
    if (inner := _binary(total, carried)) and inner[0] == op.attr[0]:
        return inner[0], Op("field_mul", op.bits, (inner[1], multiplier), op.attr), *inner[2:]
    return None


def _congruent(op: Op, modulus: int | None) -> Op:
    """Without the changes of width that lose nothing, and the reductions."""
    is_resized = op.opcode == "field" and not op.attr[0] and not op.args[0].ones >> op.attr[1]
    is_reduced = op.opcode == "mod" and modulus is not None and op.args[1].constant == modulus
    return _congruent(op.args[0], modulus) if is_resized or is_reduced else op


def _terms(op: Op, modulus: int) -> Iterator[Op]:
    op = _congruent(op, modulus)
    if op.opcode == "add" and not op.args[0].ones + op.args[1].ones >> op.bits:
        for arg in op.args:
            yield from _terms(arg, modulus)
    else:
        yield op


def _prime(op: Op, carried: Op) -> Step | None:
    if (op := _congruent(op, None)).opcode != "mod" or not (modulus := op.args[1].constant):
        return None
    product = _congruent(op, modulus)
    if product.opcode != "mul" or product.args[0].ones * product.args[1].ones >> product.bits:
        return None
    if not (sides := _ordered(product, carried)):
        return None
    terms = list(_terms(sides[0], modulus))
    words = [term for term in terms if term is not carried and term.opcode != "const"]
    if terms.count(carried) != 1 or len(words) != 1:
        return None
    return modulus, _congruent(sides[1], None), words[0], sum(term.constant or 0 for term in terms)
