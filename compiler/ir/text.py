"""Prints the IR, and reads back what it prints."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence

from roundsmith.compiler.ir.core import (
    NOTHING,
    POINTER,
    READS,
    Access,
    Block,
    Function,
    Module,
    Op,
    Table,
    mask,
)
from roundsmith.dsl.diagnostics import InputError


def print_module(module: Module) -> str:
    tables = [
        f"table @{name} u{8 * table.size} {' '.join(f'{value:#x}' for value in table.values)}\n"
        for name, table in module.tables.items()
    ]
    return "\n".join(
        ["".join(tables)] * bool(tables) + [print_function(f) for f in module.functions.values()]
    )


def print_function(
    function: Function, with_names: bool = True, attributes: Callable[[Op], Sequence[object]] | None = None
) -> str:
    """Without names, functions that compute alike print alike. `attributes` also hides where data lies."""
    numbers, with_places = dict[Op, int](), attributes is None

    def name(op: Op) -> str:
        if op.opcode == "const":
            return f"{op.ones if op.ones < 256 else hex(op.ones)}:{_type(op.bits)}"
        return (
            f"@{op.attr[0] * with_places}"
            if op.opcode == "address"
            else f"%{numbers.setdefault(op, len(numbers))}"
        )

    def declared(op: Op) -> str:
        is_given = op.opcode in ("parameter", "load") and op.ones != mask(op.bits)
        return f"{name(op)}:{_type(op.bits)}" + (f"&{op.ones:#x}" if is_given else "")

    def lines(block: Block, indent: str) -> Iterator[str]:
        yield f"{indent}block {' '.join(map(declared, block.parameters))}".rstrip()
        for op in block.ops:
            shown = attributes(op) if attributes else op.attr
            attr = f" [{' '.join(map(str, shown))}]" if shown else ""
            remark = " ".join(filter(None, [op.name, op.origin.section and f"({op.origin.section})"]))
            text = f"{indent}  {declared(op)} = {' '.join([op.opcode, *map(name, op.args)])}{attr}"
            yield f"{text}  ; {remark}" if remark and with_names else text
            for inner in op.blocks:
                yield from lines(inner, indent + "    ")
        yield f"{indent}yield {' '.join(map(name, block.results))}".rstrip()

    flags = " exported" * (function.is_exported and with_places) + " hot" * function.is_hot
    head = [f"function {function.name if with_names else ''}{flags}"]
    buffers = [f"  buffer @{buffer} {size}" for buffer, size in function.buffers.items()]
    return "\n".join([*head, *buffers, *lines(function.body, "  ")]) + "\n"


def _type(bits: int) -> str:
    return "ptr" if bits == POINTER else "none" if bits == NOTHING else f"u{bits}"


def parse_module(text: str) -> Module:
    parser = _Parser()
    for number, line in enumerate(text.splitlines(), 1):
        try:
            if words := line.partition(";")[0].replace("[", " [ ").replace("]", " ").split():
                parser.line(words)
        except (ValueError, KeyError, IndexError, TypeError):
            raise InputError(f"line {number} of the IR cannot be read: {line.strip()}") from None
    return parser.module


class _Parser:
    def __init__(self) -> None:
        self.module = Module()
        self.function = Function("", Block())
        self.open_blocks: list[Block] = []
        self.values: dict[str, Op] = {}

    def line(self, words: list[str]) -> None:
        first, rest = words[0], words[1:]
        if first == "table":
            self.module.tables[rest[0][1:]] = Table(int(rest[1][1:]) // 8, tuple(int(w, 0) for w in rest[2:]))
        elif first == "function":
            self.function = Function(rest[0], Block(), "exported" in rest[1:], "hot" in rest[1:])
            self.module.functions[rest[0]] = self.function
            self.values = {}
        elif first == "buffer":
            self.function.buffers[rest[0][1:]] = int(rest[1])
        elif first == "block":
            block = Block([self._declare(word, "parameter") for word in rest])
            if self.open_blocks:
                self.open_blocks[-1].ops[-1].blocks += (block,)
            else:
                self.function.body = block
            self.open_blocks.append(block)
        elif first == "yield":
            self.open_blocks.pop().results = [self._use(word) for word in rest]
        else:
            split = rest.index("[") if "[" in rest else len(rest)
            args = tuple(self._use(word) for word in rest[2:split])
            op = self._declare(first, rest[1])
            attr = [int(word) if re.fullmatch(r"-?\d+", word) else word for word in rest[split + 1 :]]
            op.args, op.attr = args, Access._make(attr) if op.opcode in (*READS, "store") else tuple(attr)
            self.open_blocks[-1].ops.append(op)

    def _declare(self, word: str, opcode: str) -> Op:
        name, kind, *ones = re.split("[:&]", word)
        bits = POINTER if kind == "ptr" else NOTHING if kind == "none" else int(kind[1:])
        self.values[name] = Op(opcode, bits, ones=int(ones[0], 0) if ones else None)
        return self.values[name]

    def _use(self, word: str) -> Op:
        if word.startswith("@"):
            return self.values.setdefault(word, Op("address", POINTER, (), (word[1:],)))
        if not word.startswith("%"):
            value, kind = word.split(":")
            return self.values.setdefault(
                word, Op("const", int(kind[1:]), (), (int(value, 0),), int(value, 0))
            )
        return self.values[word]
