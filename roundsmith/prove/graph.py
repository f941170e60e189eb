"""Terms: words as a shared graph of plain operations. The spec and the kernel are run into these."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Container, Hashable, Iterable
from typing import Any

BLOCK = "block"
"""The variable `(BLOCK, n)` is block `n` of the input."""
UNINITIALISED, MIXED = "uninitialised", "mixed"


class Term:
    """`ones` has the only bits that can be set. `varies` says that it depends on a block of the input.

    `owner` is that block's number, UNINITIALISED for memory that nothing has set, or MIXED for several such.
    """

    __slots__ = ("args", "attr", "number", "ones", "op", "owner", "value", "varies", "width")

    def __init__(self, op: str, width: int, args: tuple[Term, ...], attr: Any, ones: int) -> None:
        self.op, self.width, self.args, self.attr, self.ones = op, width, args, attr, ones
        self.value: int | None = attr if op == "const" else None
        self.number = next(_numbers)
        self.varies = False
        self.owner: Hashable = None
        for arg in args:
            if arg.owner is not None:
                self.varies |= arg.varies
                self.owner = arg.owner if self.owner in (None, arg.owner) else MIXED


_numbers = itertools.count()
made: dict[Hashable, Term] = {}


def forget() -> None:
    """Frees the graph. Terms from before stay valid, but are no longer shared with new ones."""
    made.clear()


def mask(width: int) -> int:
    return (1 << width) - 1


def signed(value: int, width: int) -> int:
    return ((value & mask(width)) ^ 1 << width - 1) - (1 << width - 1)


def make(op: str, width: int, args: tuple[Term, ...], attr: Any, ones: int) -> Term:
    key = (op, width, args, attr)
    term = made.get(key)
    if term is None:
        term = made[key] = Term(op, width, args, attr, ones) if ones or op == "const" else const(0, width)
    return term


def const(value: int, width: int) -> Term:
    value &= (1 << width) - 1
    return make("const", width, (), value, value)


def variable(name: tuple[Hashable, ...], width: int) -> Term:
    term = make("variable", width, (), name, mask(width))
    term.varies = name[0] == BLOCK
    term.owner = name[1] if term.varies else UNINITIALISED if name[0] == UNINITIALISED else None
    return term


def unknown(width: int) -> Term:
    """A value about which nothing is known, and which equals no other."""
    return variable(("unknown", next(_numbers)), width)


def operation(op: str, width: int) -> Callable[[int, int], int]:
    """What an operation of two operands computes. `width` is that of the first."""
    full = mask(width)
    match op:
        case "xor":
            return int.__xor__
        case "and":
            return int.__and__
        case "or":
            return int.__or__
        case "add":
            return lambda a, b: a + b & full
        case "sub":
            return lambda a, b: a - b & full
        case "mul":
            return lambda a, b: a * b & full
        case "div":
            return lambda a, b: a // b if b else full
        case "mod":
            return lambda a, b: a % b if b else a
        case "shl":
            return lambda a, b: a << min(b, width) & full
        case "shr":
            return lambda a, b: a >> min(b, width)
        case "rol":
            return lambda a, b: (a << b % width | a >> width - b % width) & full
        case "ror":
            return lambda a, b: (a >> b % width | a << width - b % width) & full
        case "eq":
            return lambda a, b: int(a == b)
        case "lt":
            return lambda a, b: int(a < b)
    raise AssertionError(op)


def upper_bound(x: Term, depth: int = 8) -> int:
    if not depth or not x.args:
        return x.ones
    first = x.args[0]
    if x.op == "mod" and x.args[1].value:
        bound = x.args[1].value - 1
    elif x.op == "div" and x.args[1].value:
        bound = upper_bound(first, depth - 1) // x.args[1].value
    elif x.op in ("add", "mul", "select"):
        a, b = (upper_bound(arg, depth - 1) for arg in x.args[-2:])
        bound = a + b if x.op == "add" else a * b if x.op == "mul" else max(a, b)
    elif x.op == "extract":
        bound = upper_bound(first, depth - 1) >> x.attr
    elif x.op == "concat":
        bound = 0
        for part in reversed(x.args):
            bound = bound << part.width | upper_bound(part, depth - 1)
    elif x.op == "lookup":
        bound = max(entry.ones for entry in first.args)
    else:
        return x.ones
    return min(bound, x.ones)


def in_order(roots: Iterable[Term], done: Container[Term] = ()) -> list[Term]:
    """The terms under `roots`, each after its operands, without those in `done` or only under them."""
    seen, pending = set(), list(roots)
    while pending:
        term = pending.pop()
        if term not in seen and term not in done:
            seen.add(term)
            pending += term.args
    return sorted(seen, key=lambda term: term.number)


def renumbered(root: Term, by: int) -> Term:
    """`root` with each block `n` of the input replaced by block `n + by`."""
    key = "renumbered", root, by
    if key not in made:
        made[key] = _renumbered(root, by) if by else root
    return made[key]


def _renumbered(root: Term, by: int) -> Term:
    renamed: dict[Term, Term] = {}
    pending = [root]
    while pending:
        term = pending.pop()
        if term.varies and term not in renamed:
            renamed[term] = term
            pending += term.args
    for term in sorted(renamed, key=lambda term: term.number):
        if term.args:
            args = tuple([renamed.get(arg, arg) for arg in term.args])
            renamed[term] = make(term.op, term.width, args, term.attr, term.ones)
        else:
            renamed[term] = variable((BLOCK, term.attr[1] + by), term.width)
    return renamed.get(root, root)
