"""Chooses, piece by piece, between the code as it is and its normal form, and builds the winner."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from functools import reduce

from roundsmith.compiler.ir.core import Block, Function, Module, Op, Origin
from roundsmith.compiler.ir.rewriter import Rewriter
from roundsmith.compiler.passes.fuse import linear
from roundsmith.compiler.passes.fuse.analysis import BYTE, Analysis
from roundsmith.compiler.passes.fuse.forms import Algebra, Map
from roundsmith.compiler.passes.fuse.packing import find_packs, packed_form
from roundsmith.compiler.passes.fuse.tables import plan_tables
from roundsmith.compiler.passes.fuse.words import Word, share_lookups

_SPILL = 2
_BYTES_AN_OPERATION_IS_WORTH = {True: 1024, False: 128}
"""In a kernel, and in setup code."""


def fuse(module: Module, function: Function, table_budget: int, allow_tables: bool) -> Function:
    rebuilder = _Rebuilder(module, function, table_budget, allow_tables)
    return rebuilder.run() if rebuilder.replaced else function


class _Rebuilder(Rewriter):
    def __init__(self, module: Module, function: Function, table_budget: int, allow_tables: bool) -> None:
        super().__init__(module, function)
        self.algebra, self.allow_tables = Algebra(), allow_tables
        self.methods: dict[object, tuple[linear.Method, int]] = {}
        self.replaced: set[Op] = set()
        self.words: dict[Op, Word] = {}
        self.built: dict[Word, Op] = {}
        self.uses: Counter[Map] = Counter()
        self.in_words: Counter[Map] = Counter()
        self.hints: dict[Map, str] = {}
        self.looked_up_at: dict[Op, Origin] = {}
        for block in (function.body, *(inner for op in function.body.walk() for inner in op.blocks)):
            self._plan(block)
        self.recipes = plan_tables(self.uses, self.in_words, table_budget)

    def _plan(self, block: Block) -> None:
        analysis = Analysis(block, self.b.module.tables, self.algebra, self.source.is_hot, self.allow_tables)
        forms, defined_at = analysis.forms, {op: position for position, op in enumerate(block.ops)}
        first_use: dict[Op, int] = {}
        for position, op in enumerate(block.ops):
            for used in (*op.args, *(value for inner in op.blocks for value in inner.uses())):
                if used in forms and used not in analysis.absorbed.get(op, ()):
                    first_use.setdefault(used, position)
        for result in block.results:
            first_use.setdefault(result, len(block.ops))
        for op in forms:
            if op.opcode == "load":
                self.looked_up_at |= {index: op.origin for index, is_lookup in forms[op].terms if is_lookup}
        roots = [op for op in forms if op in first_use]
        packs = find_packs(roots, forms, defined_at, first_use, analysis.opaque)
        words = {root: Word(forms[root], root.bits, {root: 0}) for root in roots}
        for pack in packs:
            lanes = {root: lane for lane, root in pack.items()}
            word = Word(packed_form(self.algebra, pack, forms), 32, lanes)
            words.update(dict.fromkeys(pack.values(), word))
        links = [[op, *operands] for op, operands in analysis.absorbed.items() if op in forms]
        # A byte that other packs take whole is never extracted, if they are all rebuilt.
        packed = {root for pack in packs for root in pack.values()}
        for root in filter(packed.__contains__, roots):
            links.append([root, *(s for s, is_lookup in forms[root].terms if not is_lookup and s in packed)])
        pieces = list(_connected(list(forms), [*links, *(list(pack.values()) for pack in packs)]))
        wanted = [list(dict.fromkeys(words[op] for op in piece if op in words)) for piece in pieces]
        for made in wanted:
            made += list(share_lookups(made))
        sharing = Counter(part for made in wanted for part in set(_lookups(made)))
        for piece, made in zip(pieces, wanted, strict=True):
            parts = set(_lookups(made))
            table_bytes = sum(len(p.values) * -(-p.ones.bit_length() // 8) / sharing[p] for p in parts)
            saved = linear.cost_of(piece) - sum(self._cost(word, words) for word in made)
            # Bytes that last from round to round would each take a register, or a spill.
            saved += _SPILL * len(packed & analysis.opaque.intersection(piece))
            # No back end has `linear`, so a piece with one must be rebuilt.
            is_forced = any(op.opcode == "linear" for op in piece)
            if is_forced or saved > table_bytes // _BYTES_AN_OPERATION_IS_WORTH[self.source.is_hot]:
                self._accept(piece, made)

    def _accept(self, piece: list[Op], made: list[Word]) -> None:
        self.replaced.update(piece)
        self.words.update((root, word) for word in made for root in word.lanes)
        hint = next((op.access.region for op in piece if op.opcode == "load"), "")
        self.in_words.update(_lookups([word for word in made if word.form.ones >> BYTE]))
        for part in _lookups(made):
            self.uses[part] += 1
            self.hints.setdefault(part, hint if hint.endswith("_fused") else f"{hint}_fused")

    def _method(self, source: Op, part: Map, bits: int) -> tuple[linear.Method, int]:
        if (key := (source.bits, source.ones, part, bits)) not in self.methods:
            self.methods[key] = linear.cheapest(source, part, bits, self.allow_tables)
        return self.methods[key]

    def _cost(self, word: Word, words: Mapping[Op, Word]) -> float:
        total: float = (word.form.constant != 0) - -(-word.form.ones.bit_length() // 32)
        total += sum(2 * len(turns) - (0 in turns) for _, turns in word.shared)
        for (source, *others), part in word.form.grouped():
            limbs = len({bit // 32 for bit in range(part.ones.bit_length()) if part.ones >> bit & 1})
            lanes = words[source].lanes if source in words else {}
            if part.is_lookup:
                total += 2 * limbs
            elif len(lanes) > 1 and part.ones == source.ones << BYTE * lanes[source]:
                # The next run of the pass puts the lanes together again, and drops their extraction.
                total += 1 / len(lanes) - 1 / 2
            else:
                total += limbs * (1 + len(others)) + self._method(source, part, word.bits)[1]
        return max(0, total) + (len(word.lanes) if len(word.lanes) > 1 else 0)

    def visit(self, op: Op) -> Op | None:
        if op in self.replaced:
            return None
        for inner in op.blocks:
            # What was made inside a block could not be used after it.
            defined_inside = set(inner.walk())
            self.values([used for used in inner.uses() if used in self.words and used not in defined_inside])
        return super().visit(op)

    def value(self, op: Op) -> Op:
        if op in self.words and op not in self.new:
            self._build(self.words[op], op.origin)
        return super().value(op)

    def _build(self, word: Word, origin: Origin) -> Op:
        if word in self.built:
            return self.built[word]
        b, outer = self.b, self.b.origin
        shared = [(self._build(other, origin), turns) for other, turns in word.shared]
        sources = {source: self.value(source) for source, _ in word.form.terms}
        b.origin = origin
        total = b.const(0, word.bits)
        for count in sorted({count for _, turns in shared for count in turns}):
            summed = reduce(b.xor, [value for value, turns in shared if count in turns])
            total = b.xor(total, b.rol(summed, count))
        for olds, part in word.form.grouped():
            old, source = olds[0], reduce(b.xor, [sources[each] for each in olds])
            # The leak report names the line of a look-up, not that of its first use.
            b.origin = origin._replace(place=self.looked_up_at.get(old, origin).place)
            if part.is_lookup:
                term: Op | None = self.recipes[part].emit(b, source, word.bits, self.hints[part])
            else:
                term = self._method(old, part, word.bits)[0](b, source, part, word.bits)
            assert term is not None
            total = b.xor(total, term)
        total = self.built[word] = b.xor(total, word.form.constant)
        for root, lane in word.lanes.items():
            self.new[root] = b.field(total, BYTE * lane, BYTE, root.bits) if len(word.lanes) > 1 else total
            if not total.name and total.opcode != "const":
                total.name = root.name
        b.origin = outer
        return total


def _lookups(words: list[Word]) -> list[Map]:
    return [part for word in words for part in word.form.terms.values() if part.is_lookup]


def _connected(ops: list[Op], links: list[list[Op]]) -> Iterator[list[Op]]:
    leader = {op: op for op in ops}

    def find(op: Op) -> Op:
        while leader[op] is not op:
            leader[op] = leader[leader[op]]
            op = leader[op]
        return op

    for first, *others in links:
        for other in others:
            leader[find(other)] = find(first)
    pieces: dict[Op, list[Op]] = defaultdict(list)
    for op in ops:
        pieces[find(op)].append(op)
    yield from pieces.values()
