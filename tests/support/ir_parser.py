"""Reads back the IR that the compiler prints, so that a pass is tested by text."""

import re

from roundsmith.compiler.ir.core import NOTHING, POINTER, READS, Access, Block, Function, Module, Op, Table
from roundsmith.dsl.diagnostics import InputError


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
