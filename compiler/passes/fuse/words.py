"""The words that the pass computes, and the look-ups that two of them can share."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import combinations, permutations
from operator import xor

from roundsmith.compiler.ir.core import Op
from roundsmith.compiler.ir.operations import rotate
from roundsmith.compiler.passes.fuse.forms import Form, Map, Term

Rotations = tuple[int, ...]

_BITS = 32
_ROTATIONS = [chosen for count in (1, 2) for chosen in combinations(range(0, _BITS, 8), count)]
_MOST_WORDS = 4


@dataclass(eq=False)
class Word:
    """`form`, xor some rotations of each of `shared`. Each of `lanes` is all of it, or one byte."""

    form: Form
    bits: int
    lanes: dict[Op, int] = field(default_factory=dict)
    shared: list[tuple[Word, Rotations]] = field(default_factory=list)


def share_lookups(words: Sequence[Word]) -> Iterator[Word]:
    """Where one word's look-ups are rotations of another's, both take their sum from a new third."""
    candidates = [word for word in words if word.bits == _BITS and word.form.lookups]
    while 1 < len(candidates) <= _MOST_WORDS:
        options = [(first, second, _groups(first, second)) for first, second in permutations(candidates, 2)]
        best = max(options, key=lambda o: sum(len(terms) - len(turns) for turns, terms in o[2].items()))
        first, second, groups = best
        if not groups:
            return
        for rotations, terms in groups.items():
            yield (common := Word(Form(0, {term: first.form.terms[term] for term in terms}), _BITS))
            for word, turns in ((first, (0,)), (second, rotations)):
                rest = {t: p for t, p in word.form.terms.items() if t not in terms}
                word.form = Form(word.form.constant, rest)
                word.shared.append((common, turns))


def _groups(first: Word, second: Word) -> dict[Rotations, list[Term]]:
    groups: dict[Rotations, list[Term]] = defaultdict(list)
    for term, part in first.form.terms.items():
        other = second.form.terms.get(term)
        if part.is_lookup and other and (rotations := _relation(part, other)):
            groups[rotations].append(term)
    return {rotations: terms for rotations, terms in groups.items() if len(terms) > len(rotations)}


@functools.lru_cache(maxsize=1 << 10)
def _relation(have: Map, want: Map) -> Rotations | None:
    for rotations in _ROTATIONS:
        made = (functools.reduce(xor, (rotate(value, n, _BITS) for n in rotations)) for value in have.values)
        if all(value == wanted for value, wanted in zip(made, want.values, strict=True)):
            return rotations
    return None
