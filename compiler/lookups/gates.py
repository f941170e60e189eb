"""Gates on words or vectors whose every bit is a lane, and the transposes that make such lanes."""

from collections.abc import Sequence

from roundsmith.compiler.circuits.network import Network
from roundsmith.compiler.ir.builder import Builder
from roundsmith.compiler.ir.core import INDEX, Op, mask
from roundsmith.compiler.ir.vectors import repeated


class Gates:
    def __init__(self, b: Builder, bits: int) -> None:
        """`bits` are those of a vector, or 32."""
        self.b, self.bits, self.size = b, bits, bits // 8
        self.zeros, self.ones = b.const(0, bits), b.const(-1, bits)

    def gate(self, operator: str, x: Op, y: Op) -> Op:
        b, zeros, ones = self.b, self.zeros, self.ones
        if operator == "not_and" and (self.bits == INDEX or {x, y} & {zeros, ones}):
            operator, x = "and", self.invert(x)
        if x.opcode == "const" and operator != "not_and":
            x, y = y, x
        if x is y:
            return x if operator in ("and", "or") else zeros
        if y is zeros or (y is ones and operator != "xor"):
            return x if (y is ones) == (operator == "and") else y
        if self.bits == INDEX:
            return b.binary(operator, x, y)
        if operator == "xor" and x.lanewise == "xor" and y in x.args:
            return x.args[x.args[0] is y]
        return b.vector((operator, 32), [x, y], self.bits)

    def invert(self, x: Op) -> Op:
        return self.gate("xor", x, self.ones)

    def choice(self, where: Op, x: Op, y: Op) -> Op:
        return self.gate("xor", self.gate("and", self.gate("xor", x, y), where), y)

    def run(self, network: Network, inputs: Sequence[Op]) -> list[Op]:
        return network.run([self.zeros, self.ones, *inputs], self.gate)

    def transposed(self, rows: Sequence[Op], unit: int) -> list[Op]:
        """Takes each `len(rows)` neighbouring units of `unit` bits, in all the rows, as a matrix."""
        rows, step = list(rows), len(rows) // 2
        while step:
            for n in (n for n in range(len(rows)) if not n & step):
                rows[n], rows[n + step] = self._exchanged(rows[n], rows[n + step], step * unit)
            step //= 2
        return rows

    def _exchanged(self, x: Op, y: Op, distance: int) -> tuple[Op, Op]:
        """The lanes stay apart in every step, which lets the prover follow each alone."""
        b, gate = self.b, self.gate
        lower = b.const(repeated(mask(distance), 2 * distance, self.bits), self.bits)

        def moved(opcode: str, value: Op) -> Op:
            is_word = self.bits == INDEX
            return (
                b.binary(opcode, value, distance)
                if is_word
                else b.vector((opcode, 32, distance), [value], self.bits)
            )

        first = gate("or", gate("and", x, lower), moved("shl", gate("and", y, lower)))
        return first, gate("or", gate("and", moved("shr", x), lower), gate("not_and", lower, y))
