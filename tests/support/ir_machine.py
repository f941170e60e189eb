"""Runs IR, and objects to whatever it leaves undefined, which native code would show only now and then."""

import random

from roundsmith.compiler.ir.core import POINTER, mask, signed
from roundsmith.compiler.ir.operations import OPERATIONS, SHIFTS, compute
from roundsmith.compiler.ir.vectors import evaluate, join, repeated, split


class Machine:
    """A pointer is a bytearray and an offset."""

    def __init__(self, module):
        self.module = module
        self.tables = {name: table.bytes for name, table in module.tables.items()}
        self.noise = random.Random(0)

    def call(self, name, *arguments):
        function = self.module.functions[name]
        buffers = {buffer: bytearray(self.noise.randbytes(size)) for buffer, size in function.buffers.items()}
        given = [value if isinstance(value, int | tuple) else (value, 0) for value in arguments]
        return _Frame(self, self.tables | buffers).block(function.body, given)

    def ecb(self, name, ekey_bytes, key, blocks, block_bytes):
        ekey, output = bytearray(self.noise.randbytes(ekey_bytes)), bytearray(len(blocks))
        assert self.call("KS", key, 8 * len(key), ekey) == [0]
        self.call(name, blocks, len(blocks) // block_bytes, bytes(ekey), output)
        return bytes(output)


class _Frame:
    def __init__(self, machine, memory):
        self.machine, self.memory, self.values = machine, memory, {}

    def value(self, op):
        if op.opcode == "address":
            return self.memory[op.attr[0]], 0
        return op.ones if op.opcode == "const" else self.values[op]

    def define(self, op, value):
        assert op.bits <= 0 or not value & ~op.ones, f"{op} is {value:#x}, outside its ones {op.ones:#x}"
        self.values[op] = value

    def block(self, block, arguments=()):
        for parameter, argument in zip(block.parameters, arguments, strict=True):
            self.define(parameter, argument)
        for op in block.ops:
            self.define(op, self.execute(op, [self.value(arg) for arg in op.args]))
        return [self.value(result) for result in block.results]

    def execute(self, op, args):
        if op.opcode in OPERATIONS:
            assert op.opcode not in ("div", "mod") or args[1], f"{op} divides by zero"
            assert op.opcode != "select" or args[0] < 2, f"{op} has no flag"
            assert op.opcode not in SHIFTS or op.bits.bit_count() == 1 or args[1] < op.bits, (
                f"{op} goes too far"
            )
            return compute(op.opcode, op.bits, args, op.attr)
        match op.opcode:
            case "load" | "store":
                return self.access(op, args)
            case "vector" | "mask":
                return evaluate(op.attr, op.args[0].bits if op.opcode == "mask" else op.bits, *args)
            case "broadcast":
                return repeated(self.access(op, args), 8 * op.access.size, op.bits)
            case "gather":
                return join((self.access(op, [args[0], i]) for i in split(args[1], op.bits, 32)), 32)
            case "result":
                return args[0][op.attr[0]]
            case "advance":
                return args[0][0], args[0][1] + (signed(args[1], 32) if op.args[1].constant else args[1])
            case "call":
                return next(iter(self.machine.call(op.attr[0], *args)), None)
            case "if":
                return self.block(op.blocks[not args[0]])
            case "loop":
                going = 1
                while going:
                    going, *args = self.block(op.blocks[0], args)
                return args
        return _wide(op.opcode, args, op.args[0].bits)

    def access(self, op, args):
        assert op.args[0].bits == POINTER
        (memory, start), (_, offset, scale, size) = args[0], op.access
        start += offset + (args[1] * scale if op.index else 0)
        assert 0 <= start <= len(memory) - size, f"{op} is at {start} of {len(memory)} bytes"
        if op.opcode != "store":
            return int.from_bytes(memory[start : start + size], "little")
        memory[start : start + size] = (args[-1] & mask(8 * size)).to_bytes(size, "little")
        return None


def _wide(opcode, args, bits):
    if opcode == "wide_mul":
        whole = args[0] * args[1]
    else:
        left, right = args[0] | args[1] << bits, args[2] | args[3] << bits
        whole = left + right if opcode == "wide_add" else left - right
    return [whole & mask(bits), whole >> bits & mask(bits)]
