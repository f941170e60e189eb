"""Finds the memory that setup code does not overwrite before use, which is all that needs zeroing.

The code is run with its data unknown. Where it cannot be followed, its stores count for nothing.
"""

from collections.abc import Iterable, Mapping, Sequence

from roundsmith.compiler.ir.core import Block, Function, Op
from roundsmith.compiler.ir.layout import Slot
from roundsmith.compiler.ir.operations import OPERATIONS, compute

_STEPS = 60_000


def needing_zeros(function: Function, slots: Mapping[str, Slot]) -> set[str]:
    run = _Run({name: range(slot.offset, slot.offset + slot.size) for name, slot in slots.items()})
    run.block(function.body, is_certain=True)
    return run.read_early | run.missing.keys()


def drop_needless_zeroing(function: Function, zeroings: Mapping[str, Sequence[Op]]) -> None:
    """`zeroings` has the operations that clear some buffers, in the function's outermost block."""

    def without(names: Iterable[str]) -> list[Op]:
        dropped = {op for name in names for op in zeroings[name] if op.opcode == "store" or op.blocks}
        return [op for op in function.body.ops if op not in dropped and not dropped.intersection(op.args)]

    if zeroings:
        run = _Run({name: range(function.buffers[name]) for name in zeroings})
        run.block(Block(ops=without(zeroings)), is_certain=True)
        function.body.ops = without(zeroings.keys() - run.read_early)


class _Run:
    def __init__(self, regions: Mapping[str, range]) -> None:
        self.missing = {name: set(offsets) for name, offsets in regions.items() if offsets}
        self.read_early: set[str] = set()
        self.values: dict[Op, int | None] = {}
        self.results: dict[Op, list[int | None]] = {}
        self.steps = 0

    def value(self, op: Op) -> int | None:
        return op.ones if op.opcode == "const" else self.values.get(op)

    def block(self, block: Block, is_certain: bool) -> list[int | None]:
        self.steps += len(block.ops) + 1
        for op in block.ops:
            args = [self.value(arg) for arg in op.args]
            if op.opcode in OPERATIONS:
                known = [arg for arg in args if arg is not None]
                self.values[op] = compute(op.opcode, op.bits, known, op.attr) if known == args else None
            elif op.opcode == "result":
                self.values[op] = self.results[op.args[0]][op.attr[0]]
            elif op.opcode == "loop":
                self.results[op] = self._loop(op.blocks[0], args, is_certain)
            elif op.opcode == "if" and args[0] is not None:
                self.results[op] = self.block(op.blocks[not args[0]], is_certain)
            elif op.opcode == "if":
                for arm in op.blocks:
                    self.results[op] = [None] * len(self.block(arm, False))
            elif op.opcode in ("load", "store") and op.access.region in self.missing:
                self._access(op, args[1] if op.index else 0, is_certain)
        return [self.value(result) for result in block.results]

    def _loop(self, body: Block, carried: list[int | None], is_certain: bool) -> list[int | None]:
        going: int | None = 1
        while going and self.steps < _STEPS and self.missing:
            self.values.update(zip(body.parameters, carried, strict=True))
            going, *carried = self.block(body, is_certain)
        if going == 0:
            return carried
        self.values.update(dict.fromkeys(body.parameters))
        return [None for _ in self.block(body, False)[1:]]

    def _access(self, op: Op, index: int | None, is_certain: bool) -> None:
        region, offset, scale, size = op.access
        touched = None if index is None else range(offset + index * scale, offset + index * scale + size)
        if op.opcode == "load" and (touched is None or not self.missing[region].isdisjoint(touched)):
            self.read_early.add(region)
            del self.missing[region]
        elif op.opcode == "store" and touched and is_certain:
            self.missing[region].difference_update(touched)
            if not self.missing[region]:
                del self.missing[region]
