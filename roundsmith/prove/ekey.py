"""The spec's state as variables, and as the bytes of `eKey` that hold them."""

import random
from collections.abc import Iterator, Mapping
from functools import cached_property

from roundsmith.compiler.ir.layout import Slot
from roundsmith.dsl import tree as t
from roundsmith.dsl.evaluator import Evaluator, frozen, zero_of
from roundsmith.dsl.interpreter import from_bytes
from roundsmith.dsl.types import Array, Type, scalar_of
from roundsmith.prove import graph, terms
from roundsmith.prove.graph import Term, const
from roundsmith.prove.spec import Value, as_term, bits_of, leaves

STATE = "state"


def _shaped(scalars: Iterator[Term], kind: Type) -> Value:
    return (
        tuple(_shaped(scalars, kind.element) for _ in range(kind.length))
        if isinstance(kind, Array)
        else next(scalars)
    )


def from_packed(whole: Term, kind: Type, order: t.ByteOrder) -> Value:
    """The caller's bytes as a parameter of an entry point."""
    words = terms.split(whole, bits_of(scalar_of(kind)))
    return _shaped(map(terms.swap_bytes, words) if order == "big" else iter(words), kind)


def packed(value: Value, order: t.ByteOrder) -> Term:
    return terms.concat(terms.swap_bytes(word) if order == "big" else word for word in leaves(value))


class Ekey:
    """Every element of the state is free. `fields` gives the compiler's own fields a value."""

    def __init__(
        self, variant: t.Variant, slots: Mapping[str, Slot], size: int, fields: Mapping[str, int]
    ) -> None:
        self.variant, self.slots = variant, slots
        self.bytes = [graph.variable((STATE, offset), 8) for offset in range(size)]
        self.state: dict[t.Variable, Value] = {}
        for variable in variant.state:
            slot, width = self.slot(variable), bits_of(scalar_of(variable.type))
            scalars = [graph.variable((STATE, offset), width) for offset in slot.offsets]
            self.state[variable] = _shaped(iter(scalars), variable.type)
            self.put(slot, self.stored(slot, self.state[variable]))
        for name in fields.keys() & slots.keys():
            self.put(slots[name], [const(fields[name], 8 * slots[name].size)])

    def slot(self, variable: t.Variable) -> Slot:
        return self.slots[f"state.{variable.name}"]

    def stored(self, slot: Slot, value: Value) -> list[Term]:
        """Each element in the order of memory, with the zeros that fill its place."""
        placed = dict(zip(slot.offsets, leaves(value), strict=True))
        return [terms.resize(as_term(placed[at]), 8 * slot.size // len(placed)) for at in sorted(placed)]

    def put(self, slot: Slot, elements: list[Term]) -> None:
        self.bytes[slot.offset : slot.offset + slot.size] = [b for x in elements for b in terms.split(x, 8)]

    @cached_property
    def of_a_key(self) -> tuple[bytes, dict[Term, int]]:
        """Some key, and the value that the spec's schedule then gives each variable."""
        variant, evaluator = self.variant, Evaluator()
        key, entry = random.Random(0).randbytes(variant.key_bits[-1] // 8), variant.entries["schedule"]
        evaluator.state = {variable: zero_of(variable.type) for variable in variant.state}
        if variant.key_bits_variable:
            evaluator.state[variant.key_bits_variable] = 8 * len(key)
        given = from_bytes(key, entry.function.parameters[0].type, entry.input_order)
        evaluator.call(entry.function, [given])
        values: dict[Term, int] = {}
        for variable, value in evaluator.state.items():
            values.update(zip(leaves(self.state[variable]), leaves(frozen(value)), strict=True))
        return key, values
