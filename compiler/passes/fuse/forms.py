"""The normal form: a constant, xor linear maps of words, xor functions of small words."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import or_, xor

from roundsmith.compiler.ir.core import Op


@dataclass(frozen=True, eq=False)
class Map:
    """A look-up has a value for each input, a linear map for each input bit. Equal maps are one object."""

    is_lookup: bool
    values: tuple[int, ...]
    ones: int

    @cached_property
    def is_scattered(self) -> bool:
        """Whether a linear map cuts a word into more pieces than reversing its bytes would."""
        pairs = zip((0, *self.values), self.values, strict=False)
        return not self.is_lookup and sum(column not in (0, below << 1) for below, column in pairs) > 8

    def at(self, value: int) -> int:
        if self.is_lookup:
            return self.values[value]
        return reduce(xor, (column for bit, column in enumerate(self.values) if value >> bit & 1), 0)


Term = tuple[Op, bool]
"""A source, and whether it is looked up."""


@dataclass(frozen=True)
class Form:
    constant: int
    terms: dict[Term, Map]

    @property
    def ones(self) -> int:
        return reduce(or_, (part.ones for part in self.terms.values()), self.constant)

    @property
    def key(self) -> Hashable:
        return self.constant, frozenset(self.terms.items())

    @property
    def lookups(self) -> list[Op]:
        return [source for source, is_lookup in self.terms if is_lookup]

    @property
    def scattered(self) -> int:
        """How many different scattered maps it takes."""
        return len({part for part in self.terms.values() if part.is_scattered})

    def grouped(self) -> list[tuple[list[Op], Map]]:
        """The terms. Words that take the same scattered map are together, to be added before it."""
        groups: dict[Hashable, tuple[list[Op], Map]] = {}
        for term, part in self.terms.items():
            key = (term[0].bits, term[0].ones, part) if part.is_scattered else term
            groups.setdefault(key, ([], part))[0].append(term[0])
        return list(groups.values())

    def overlapping(self, linear_only: bool) -> bool:
        seen = 0
        for part in self.terms.values():
            if not (linear_only and part.is_lookup):
                if seen & part.ones:
                    return True
                seen |= part.ones
        return False


class Algebra:
    """Remembers each operation on maps, so that all rounds after the first cost only a dictionary look-up."""

    def __init__(self) -> None:
        self._maps: dict[tuple[bool, tuple[int, ...]], Map] = {}
        self._results: dict[Hashable, Map] = {}

    def map(self, is_lookup: bool, values: tuple[int, ...]) -> Map:
        if (is_lookup, values) not in self._maps:
            self._maps[is_lookup, values] = Map(is_lookup, values, reduce(or_, values, 0))
        return self._maps[is_lookup, values]

    def remembered(self, key: Hashable, is_lookup: bool, values: Iterable[int]) -> Map:
        """`values` should be lazy: it is read only the first time."""
        if key not in self._results:
            self._results[key] = self.map(is_lookup, tuple(values))
        return self._results[key]

    def identity(self, op: Op) -> Form:
        part = self.remembered((op.bits, op.ones), False, (op.ones & 1 << bit for bit in range(op.bits)))
        return Form(0, {(op, False): part})

    def apply(self, form: Form, name: Hashable, linear: Callable[[int], int]) -> Form:
        terms = {}
        for term, part in form.terms.items():
            moved = self.remembered((name, part), part.is_lookup, map(linear, part.values))
            if moved.ones:
                terms[term] = moved
        return Form(linear(form.constant), terms)

    def xor(self, first: Form, second: Form) -> Form:
        terms = dict(first.terms)
        for term, part in second.terms.items():
            if (other := terms.get(term)) is not None:
                part = self.remembered((other, part), part.is_lookup, map(xor, other.values, part.values))
            terms[term] = part
            if not part.ones:
                del terms[term]
        return Form(first.constant ^ second.constant, terms)
