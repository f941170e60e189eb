"""Checks that a module is well formed: every value is defined where it is used, and the types agree."""

from collections.abc import Container

from roundsmith.compiler.ir import core
from roundsmith.compiler.ir.core import INDEX, NOTHING, POINTER, Block, BrokenIR, Function, Module, Op
from roundsmith.compiler.ir.operations import OPERATIONS
from roundsmith.compiler.ir.vectors import LANEWISE


def verify(module: Module, done: Container[Function] = ()) -> None:
    for function in (each for each in module.functions.values() if each not in done):
        _Verifier(module, function).block(function.body)


class _Verifier:
    def __init__(self, module: Module, function: Function) -> None:
        self.module, self.function = module, function
        self.visible: set[Op] = set()

    def block(self, block: Block) -> None:
        self.visible.update(block.parameters)
        for op in block.ops:
            for arg in op.args:
                self._used(arg)
            for inner in op.blocks:
                self.block(inner)
            if op in self.visible or not self._is_well_typed(op):
                raise BrokenIR(f"{self.function.name}: {op} of {list(op.args)} is repeated or badly typed")
            self.visible.add(op)
        for result in block.results:
            self._used(result)
        self.visible.difference_update(block.parameters, block.ops)

    def _used(self, value: Op) -> None:
        if value in self.visible or (value.opcode == "const" and 0 <= value.ones <= core.mask(value.bits)):
            return
        name = value.attr[0] if value.opcode == "address" else None
        if name not in self.module.tables and name not in self.function.buffers:
            raise BrokenIR(f"{self.function.name}: {value} is used where it is not defined")

    def _is_well_typed(self, op: Op) -> bool:
        types, bits = _types(op.args), op.bits
        if len(op.blocks) != {"loop": 1, "if": 2}.get(op.opcode, 0):
            return False
        if op.opcode in OPERATIONS:
            return OPERATIONS[op.opcode].fits(types, bits, op.attr)
        if op.opcode in core.WIDE:
            return len(set(types)) == 1 and len(types) == (2 if op.opcode == "wide_mul" else 4)
        match op.opcode:
            case "row":
                return sum(types) == bits
            case "recall" | "remember":
                return [*types, bits] == ([INDEX] if op.opcode == "recall" else [INDEX, NOTHING])
            case "opaque":
                return types == [bits]
            case "advance":
                return types == [POINTER, INDEX] and bits == POINTER
            case "load" | "store":
                address = [POINTER, INDEX] if op.access.scale else [POINTER]
                if op.opcode == "load":
                    return types == address and bits > 0
                return types[:-1] == address and types[-1] > 0 and op.access.region not in self.module.tables
            case "broadcast":
                return types == ([POINTER, INDEX] if op.access.scale else [POINTER]) and op.is_vector
            case "gather":
                return types == [POINTER, bits] and op.is_vector and op.access.size == 4
            case "vector" | "mask":
                return _fits_its_operation(op)
            case "call":
                callee = self.module.functions.get(op.attr[0])
                if callee is None or types != _types(callee.body.parameters):
                    return False
                return bits in (NOTHING, *_types(callee.body.results))
            case "loop":
                body = op.blocks[0]
                return bool(body.results) and types == _types(body.parameters) == _types(body.results[1:])
            case "if":
                then, otherwise = op.blocks
                return len(types) == 1 and types[0] > 0 and _types(then.results) == _types(otherwise.results)
            case "result":
                whole = op.args[0]
                if whole.opcode in core.WIDE:
                    return bits == whole.args[0].bits and op.attr in ((0,), (1,))
                yields = whole.blocks[0].results[whole.opcode == "loop" :] if whole.blocks else []
                return _types(yields[op.attr[0] : op.attr[0] + 1]) == [bits]
        return op.opcode == "supported" and not types


def _fits_its_operation(op: Op) -> bool:
    operation, lane = LANEWISE.get(op.attr[0]), op.attr[1]
    if operation is None or operation.gives_mask != (op.opcode == "mask"):
        return False
    bits = op.bits * lane if operation.gives_mask else op.bits
    allowed = {"v": (bits,), "k": (bits // lane,), "s": (32, 64), "w": (2 * bits,), "h": (bits // 2,)}
    letters = operation.operands.rstrip("i")
    counts = len(op.args), len(op.args) + len(op.attr) - 2
    fits = (arg.bits in allowed[letter] for arg, letter in zip(op.args, letters, strict=True))
    return counts == (len(letters), len(operation.operands)) and all(fits)


def _types(values: list[Op] | tuple[Op, ...]) -> list[int]:
    return [value.bits for value in values]
