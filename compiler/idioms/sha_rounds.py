"""Finds the rounds of SHA-256 and its message schedule, with any constants and however they are written."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from functools import partial, reduce
from itertools import islice, permutations
from typing import NamedTuple

from roundsmith.compiler.idioms.on_demand import Maker
from roundsmith.compiler.idioms.rows import row_of
from roundsmith.compiler.ir import sha
from roundsmith.compiler.ir.core import Block, Module, Op, mask
from roundsmith.compiler.ir.rewriter import Rewriter
from roundsmith.compiler.ir.vectors import ROW, join

_BITS, _NEARBY, _MOST_PRODUCTS = 32, 12, 8
_UPPER_HALF_DOWN = 0x0E
Logic = frozenset[frozenset[tuple[Op, int]]]
"""An xor of ands of words, each rotated right by a count, or shifted right by a negative one."""
Sum = frozenset[tuple[Hashable, int]]
"""Pieces of logic with their factors. None stands for 1."""


class _Round(NamedTuple):
    after: tuple[Op, ...]
    """The eight words that it leaves."""
    word: Op
    constant: int


def _plain(word: Op, count: int = 0) -> Logic:
    return frozenset({frozenset({(word, count)})})


def _product(x: Logic, y: Logic) -> Logic:
    return reduce(frozenset.__xor__, (frozenset({a | b}) for a in x for b in y), frozenset())


def _mixed(mix: sha.Mix, word: Op) -> Logic:
    return frozenset().union(*(_plain(word, count) for count in (*mix[0], -mix[1]) if count))


def _choice(e: Op, f: Op, g: Op) -> Logic:
    return _product(_plain(e), _plain(f) ^ _plain(g)) ^ _plain(g)


def _majority(a: Op, b: Op, c: Op) -> Logic:
    return _product(_plain(a), _plain(b) ^ _plain(c)) ^ _product(_plain(b), _plain(c))


def _total(plus: Iterable[Sum | Logic], minus: Iterable[Sum | Logic] = ()) -> Sum:
    factors: dict[Hashable, int] = {}
    for sign, terms in (1, plus), (-1, minus):
        for term in terms:
            pairs = [(term, 1)] if isinstance(next(iter(term), None), frozenset) else term
            for piece, factor in pairs:
                factors[piece] = factors.get(piece, 0) + sign * factor & mask(_BITS)  # type: ignore[operator]
    return frozenset(pair for pair in factors.items() if pair[1])


class _Forms:
    def __init__(self, ops: Sequence[Op]) -> None:
        self.logic: dict[Op, Logic] = {}
        self.sums: dict[Op, Sum] = {}
        for op in ops:
            if (logic := self._logic(op)) is not None and len(logic) <= _MOST_PRODUCTS:
                self.logic[op] = logic
        self.pieces = set(self.logic.values())
        self.words: dict[Sum, Op] = {}

    def add_sums(self, ops: Sequence[Op]) -> None:
        for op in ops:
            if op.opcode == "add":
                self.sums[op] = _total(map(self.sum_of, op.args))
        self.words = {self.sum_of(word): word for op in ops for word in (*op.args, op) if word.bits == _BITS}

    def _logic(self, op: Op) -> Logic | None:
        if op.opcode == "rol" and op.args[1].opcode == "const":
            return _plain(op.args[0], _BITS - op.args[1].ones)
        if op.opcode == "field" and op.args[0].bits == sum(op.attr) == _BITS and op.attr[0]:
            return _plain(op.args[0], -op.attr[0])
        if op.opcode not in ("and", "or", "xor"):
            return None
        ones: Logic = frozenset({frozenset()})
        x, y = (ones if arg.constant == mask(_BITS) else self.logic.get(arg, _plain(arg)) for arg in op.args)
        return x ^ y if op.opcode == "xor" else _product(x, y) ^ (x ^ y if op.opcode == "or" else frozenset())

    def sum_of(self, op: Op) -> Sum:
        if op.opcode == "const":
            return frozenset({(None, op.ones)} if op.ones else ())
        return self.sums.get(op) or frozenset({(self.logic.get(op, _plain(op)), 1)})

    def triples(self, shape: object, mix: sha.Mix) -> Iterator[tuple[Op, ...]]:
        """The operands of each piece of logic of this shape whose first is mixed too, in order."""
        for logic in self.logic.values():
            words = dict.fromkeys(word for product in logic for word, _ in product)
            for triple in permutations(words) if len(words) == 3 else ():
                if _mixed(mix, triple[0]) in self.pieces and shape(*triple) == logic:  # type: ignore[operator]
                    yield triple

    def holding(self, logic: Logic) -> list[Op]:
        return list(islice((op for op, total in self.sums.items() if (logic, 1) in total), _NEARBY))

    def lone_words(self, total: Sum) -> list[Op]:
        return [self.words[alone] for pair in total if (alone := frozenset({pair})) in self.words and pair[0]]

    def round_from(self, state: Sequence[Op]) -> _Round | None:
        a, b, c, d, e, f, g, h = state
        of_a, of_e = [_mixed(sha.OF_A, a), _majority(a, b, c)], [_mixed(sha.OF_E, e), _choice(e, f, g)]
        for new_e in self.holding(of_e[0]):
            new_a = self.words.get(_total([self.sums[new_e], *of_a], [self.sum_of(d)]))
            added = _total([self.sums[new_e]], [*of_e, self.sum_of(d), self.sum_of(h)])
            word = self.words.get(frozenset(pair for pair in added if pair[0]))
            if new_a and word:
                return _Round((new_a, a, b, c, new_e, e, f, g), word, dict(added).get(None, 0))
        return None

    def rounds_from(self, state: Sequence[Op]) -> list[_Round]:
        rounds: list[_Round] = []
        while following := self.round_from(rounds[-1].after if rounds else state):
            rounds.append(following)
        return rounds[: len(rounds) // 4 * 4]

    def follows_the_schedule(self, words: Sequence[Op], t: int) -> bool:
        mixes = _mixed(sha.OF_NEW_WORD, words[t - 2]), _mixed(sha.OF_OLD_WORD, words[t - 15])
        return self.sum_of(words[t]) == _total(
            [*mixes, self.sum_of(words[t - 7]), self.sum_of(words[t - 16])]
        )


def find_sha_rounds(step: int, _: Module, block: Block) -> Mapping[Op, Maker]:
    """The instructions do `step` rounds at a time: 2 on x86, and 4 on ARM."""
    forms = _Forms(ops := [op for op in block.ops if op.bits == _BITS])
    if (later := next(forms.triples(_choice, sha.OF_E), None)) is None:
        return {}
    forms.add_sums(ops)
    # Words `d` and `h` show only in sums.
    summed = (forms.sums[op] for op in forms.holding(_mixed(sha.OF_E, later[0])))
    others = {
        word for total in summed for word in forms.lone_words(total) if word.opcode in ("parameter", "load")
    }
    ordered = [word for word in (*block.parameters, *block.ops) if word in others]
    earlier = list(islice(forms.triples(_majority, sha.OF_A), 2))
    for state in ((*abc, d, *later, h) for abc in earlier for d, h in permutations(ordered, 2)):
        if rounds := forms.rounds_from(state):
            return _makers(forms, state, rounds, step)
    return {}


def _makers(forms: _Forms, first: Sequence[Op], rounds: Sequence[_Round], step: int) -> dict[Op, Maker]:
    words, states = [each.word for each in rounds], [first, *(each.after for each in rounds)]

    def row(at: Rewriter, given: Sequence[Op]) -> Op:
        return row_of(at.b, at.values(given))

    def four_terms(start: int, at: Rewriter) -> Op:
        constants = at.b.const(join((each.constant for each in rounds[start : start + 4]), _BITS), ROW)
        return at.b.vector(("add", _BITS), [row(at, words[start : start + 4]), constants], ROW)

    def four_rounds(t: int, is_upper: bool, at: Rewriter) -> Op:
        halves = [row(at, states[t][:4]), row(at, states[t][4:])]
        name, own = ("sha_upper_words", halves) if is_upper else ("sha_lower_words", halves[::-1])
        return at.b.vector((name, _BITS), [*own, four_terms(t, at)], ROW)

    def two_rounds(t: int, at: Rewriter) -> Op:
        (a, b, c, d, e, f, g, h), vector = states[t], partial(at.b.vector, bits=ROW)
        halves, terms = [row(at, (h, g, d, c)), row(at, (f, e, b, a))], four_terms(t - t % 4, at)
        terms = vector(("shuffle_first_four", _BITS, _UPPER_HALF_DOWN), [terms]) if t % 4 else terms
        return vector(("sha_rounds", _BITS), [*halves, terms])

    def four_words(t: int, at: Rewriter) -> Op:
        oldest, older, old, last = (row(at, words[start : start + 4]) for start in range(t - 16, t, 4))
        vector = partial(at.b.vector, bits=ROW)
        terms = [
            vector(("sha_old_terms", _BITS), [oldest, older]),
            vector(("align_bytes", 8, 4), [last, old]),
        ]
        return vector(("sha_new_terms", _BITS), [vector(("add", _BITS), terms), last])

    def lane(make: Maker, number: int, at: Rewriter) -> Op:
        return at.b.field(make(at), _BITS * number, _BITS, _BITS)

    makers: dict[Op, Maker] = {}
    for t in range(0, len(rounds), step):
        a, b, _, _, e, f, _, _ = after = states[t + step]
        if step == 2:
            makers |= {word: partial(lane, partial(two_rounds, t), n) for n, word in enumerate((f, e, b, a))}
        else:
            makers |= {
                word: partial(lane, partial(four_rounds, t, n < 4), n % 4) for n, word in enumerate(after)
            }
    for t in range(16, len(rounds), 4):
        if all(forms.follows_the_schedule(words, t + n) for n in range(4)):
            makers |= {words[t + n]: partial(lane, partial(four_words, t), n) for n in range(4)}
    return makers
