"""Makes carryless products, or shifts and masks, of a product in a large GF(2^n) and of a bit reversal.

Until here each is one operation. It leaves none.
"""

from roundsmith.compiler.idioms.carryless import Field, bits_reversed, is_quick
from roundsmith.compiler.idioms.rows import row_of
from roundsmith.compiler.ir.builder import Builder, Values
from roundsmith.compiler.ir.core import INDEX, Function, Module, Op
from roundsmith.compiler.ir.rewriter import Rewriter
from roundsmith.compiler.ir.vectors import ROW
from roundsmith.compiler.machines.target import Target

_BITS_A_TRIP = 4


def expand_fields(module: Module, function: Function, target: Target | None) -> Function:
    if not any(op.opcode in ("field_mul", "reverse_bits") for op in function.body.walk()):
        return function
    return _Expander(module, function, target is not None and target.has("carryless_mul", ROW, ROW)).run()


class _Expander(Rewriter):
    def __init__(self, module: Module, function: Function, has_products: bool) -> None:
        super().__init__(module, function)
        self.has_products = has_products

    def visit(self, op: Op) -> Op | None:
        if op.opcode == "field_mul":
            x, y = self.values(op.args)
            if self.has_products and is_quick(op.attr[0]):
                return (field := Field(self.b, op.attr[0], False)).times(
                    row_of(self.b, [x]), field.factor(row_of(self.b, [y]))
                )
            return _product(self.b, x, y, op.attr[0])
        if op.opcode == "reverse_bits" and self.has_products and op.bits == ROW:
            return bits_reversed(self.b, row_of(self.b, self.values(op.args)))
        return _reversed(self.b, self.value(op.args[0])) if op.opcode == "reverse_bits" else super().visit(op)


def _product(b: Builder, x: Op, y: Op, modulus: int) -> Op:
    """Adds a multiple of `y` for each bit of `x`, in the same steps for all operands."""
    bits = x.bits

    def spread(word: Op, position: int) -> Op:
        half = b.negate(b.field(word, position, 1, 64))
        return _repeated(b, half, bits)

    def trip(rest: Op, multiple: Op, product: Op) -> Values:
        for position in range(_BITS_A_TRIP):
            product = b.xor(product, b.and_(multiple, spread(rest, position)))
            multiple = b.xor(b.shl(multiple, 1), b.and_(spread(multiple, bits - 1), modulus))
        return b.shr(rest, _BITS_A_TRIP), multiple, product

    return b.repeat(b.const(-(-bits // _BITS_A_TRIP), INDEX), [x, y, b.const(0, bits)], trip)[-1]


def _repeated(b: Builder, piece: Op, bits: int) -> Op:
    word = b.const(0, bits)
    for low in range(0, bits, piece.bits):
        word = b.or_(word, b.shl(b.resize(piece, bits), low))
    return word


def _reversed(b: Builder, word: Op) -> Op:
    word = b.bswap(word)
    for distance, pattern in (4, b"\x0f"), (2, b"\x33"), (1, b"\x55"):
        lower = int.from_bytes(pattern * (word.bits // 8))
        word = b.or_(b.and_(b.shr(word, distance), lower), b.shl(b.and_(word, lower), distance))
    return word
