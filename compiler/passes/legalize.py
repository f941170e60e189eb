"""Leaves only words of 32 bits and of the machine's width, and accesses of 1, 2, 4 or that many bytes.

Needs `division` to have run. A table whose elements are wider than a machine word becomes one of limbs.
"""

from collections import Counter
from collections.abc import Iterator, Sequence

from roundsmith.compiler.ir.builder import parameter
from roundsmith.compiler.ir.core import NOTHING, POINTER, Block, Function, Module, Op, Table, mask
from roundsmith.compiler.ir.rewriter import Rewriter
from roundsmith.compiler.passes.limbs import LimbArithmetic, Limbs


def legalize(module: Module, function: Function, word_bits: int, has_select: bool) -> Function:
    for name, table in module.tables.items():
        if 8 * table.size > word_bits:
            shifts = range(0, 8 * table.size, word_bits)
            values = tuple(value >> shift & mask(word_bits) for value in table.values for shift in shifts)
            module.tables[name] = Table(word_bits // 8, values)
    return _Legalizer(module, function, word_bits, has_select).run()


class _Legalizer(Rewriter):
    def __init__(self, module: Module, function: Function, word_bits: int, has_select: bool) -> None:
        super().__init__(module, function)
        self.math = LimbArithmetic(self.b, word_bits, has_select)
        self.limbs: dict[Op, Limbs] = {}
        self.uses = Counter(function.body.uses())
        self.yields: dict[Op, list[Limbs]] = {}
        computed = [op for op in function.body.walk() if op.opcode == "vector"]
        self.vectors = {value for op in computed for value in (op, *op.args) if value.is_vector}

    def split(self, op: Op) -> Limbs:
        if op.opcode == "const":
            return self.math.constant(op.ones, op.bits)
        return [self.b.address(op.attr[0])] if op.opcode == "address" else self.limbs[op]

    def values(self, ops: Sequence[Op]) -> list[Op]:
        return [limb for op in ops for limb in self.split(op)]

    def parameters_of(self, block: Block) -> list[Op]:
        for old in block.parameters:
            size, count = (POINTER, 1) if old.bits == POINTER else self.math.shape(old.bits)
            self.limbs[old] = [parameter(size, old.name) for _ in range(count)]
            for position, limb in enumerate(self.limbs[old]):
                limb.ones &= old.ones >> (position * abs(size))
        return self.values(block.parameters)

    def copy_op(self, op: Op) -> None:
        self.b.origin = op.origin
        if op.blocks:
            self.visit(op)
            results = iter(self.results[op])
            yielded = op.blocks[0].results[op.opcode == "loop" :]
            counts = [1 if value.bits == POINTER else self.math.shape(value.bits)[1] for value in yielded]
            self.yields[op] = [[next(results) for _ in range(count)] for count in counts]
            return
        self.limbs[op] = self._lower(op)
        for limb in self.limbs[op]:
            if not limb.name and limb.opcode != "const":
                limb.name = op.name

    def _lower(self, op: Op) -> Limbs:
        b, math, bits = self.b, self.math, op.bits
        if op.opcode == "result":
            return self.yields[op.args[0]][op.attr[0]]
        args = [self.split(arg) for arg in op.args]
        if op.opcode == "vector":
            whole = [
                self.value(a) if a.is_vector and a.opcode == "const" else self.split(a)[0] for a in op.args
            ]
            return [b.vector(op.attr, whole, bits)]
        match op.opcode:
            case "and" | "or" | "xor":
                return math.bitwise(op.opcode, *args)
            case "add" if len(args[0]) > 2 and (position := self._product_in(op)) is not None:
                x, y = map(self.split, op.args[position].args)
                return math.trimmed(math.multiply(x, y, args[1 - position]), bits)
            case "add" | "sub":
                return math.trimmed(math.add(op.opcode, *args), bits)
            case "mul":
                return math.trimmed(math.multiply(*args), bits)
            case "div" | "mod":
                return [b.binary(op.opcode, args[0][0], args[1][0])]
            case "shl" if (count := op.args[1].constant) is not None:
                return math.field(args[0], -count, bits, bits)
            case "shl" | "shr":
                return math.trimmed(math.shift(op.opcode, args[0], math.reduced(args[1][0], bits)), bits)
            case "rol" | "ror":
                return math.rotate(op.opcode, args[0], args[1][0], bits)
            case "eq" | "lt":
                return math.field([(math.equal if op.opcode == "eq" else math.less)(*args)], 0, 1, bits)
            case "field":
                return math.field(args[0], op.attr[0], op.attr[1], bits)
            case "bswap":
                return math.swap_bytes(args[0], bits)
            case "select":
                return math.select(args[0][0], args[1], args[2])
            case "load" | "store":
                return self._access(op, args)
            case "call":
                return [b.call(op.attr[0], self.values(op.args), math.shape(bits)[0] if bits else NOTHING)]
            case "advance":
                return [b.advance(args[0][0], args[1][0])]
        return [b.pure(op.opcode, bits, tuple(self.values(op.args)), op.attr)]

    def _product_in(self, op: Op) -> int | None:
        """Which operand is a product that nothing else uses."""
        return next((i for i, arg in enumerate(op.args) if arg.opcode == "mul" and self.uses[arg] == 1), None)

    def _access(self, op: Op, args: list[Limbs]) -> Limbs:
        b, base, index = self.b, args[0][0], args[1][0] if op.index else None
        whole = op.access
        if index and whole.scale not in (1, 2, 4, 8):
            # No address scales by so much, and all the accesses of a row can share the product.
            scale = min(8, whole.scale & -whole.scale)
            index, whole = b.mul(index, whole.scale // scale), whole._replace(scale=scale)
        if op in self.vectors:
            return [b.load(op.bits, base, whole, index)]
        if op.opcode == "store" and op.args[-1] in self.vectors and op.args[-1].opcode != "const":
            b.store(args[-1][0], base, whole, index)
            return []
        limbs = self.math.constant(0, op.bits) if op.opcode == "load" else args[-1]
        width = limbs[0].bits
        table = b.module.tables.get(op.access.region)
        for start, size in _pieces(op.access.size, table.size if table else width // 8):
            access = whole._replace(offset=whole.offset + start, size=size)
            position, shift = divmod(8 * start, width)
            if op.opcode == "store":
                piece = b.shr(limbs[position], shift) if position < len(limbs) else b.const(0, width)
                b.store(piece, base, access, index)
            elif position < len(limbs):
                loaded = b.load(max(width, 8 * size), base, access, index, op.ones >> 8 * start)
                limbs[position] = b.or_(limbs[position], b.shl(b.resize(loaded, width), shift))
        return limbs


def _pieces(total: int, largest: int) -> Iterator[tuple[int, int]]:
    start = 0
    while start < total:
        size = min(largest, 1 << ((total - start).bit_length() - 1))
        yield start, size
        start += size
