"""Does the xor-linear layer after a block's look-ups in the vectors that hold their results.

Each byte that it gives is a sum of maps of bytes. A map is done once for a whole vector, and shuffles bring
the terms to their places.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence, Set
from functools import reduce
from operator import xor

from roundsmith.compiler.ir.core import Block, Op, Table, storage_size
from roundsmith.compiler.ir.operations import OPERATIONS
from roundsmith.compiler.lookups.shared_vectors import Byte
from roundsmith.compiler.lookups.shuffles import IN_A_ROW, NOTHING, Shuffles
from roundsmith.compiler.passes.fuse.analysis import Analysis
from roundsmith.compiler.passes.fuse.forms import Algebra, Form

_WIDEST = 64
_OPERATIONS_A_MAP, _OPERATIONS_A_BIT = 4, 3
Columns = tuple[int, ...]


class _Transparent(Analysis):
    """It looks through every operation, whatever else uses it."""

    def _keep_shared(self, block: Block) -> None:
        pass

    def _repeats_work(self, op: Op, form: Form, moved: Form) -> bool:
        return False


class Layer:
    """What `ops` compute linearly from the look-ups alone. `users` has None for a use outside them."""

    def __init__(
        self, found: Mapping[Op, Sequence[Byte]], ops: Sequence[Op], users: Mapping[Op, Set[Op | None]],
        tables: Mapping[str, Table],
    ) -> None:  # fmt: skip
        inside = dict.fromkeys(found)
        for op in ops:
            args = _variables(op)
            is_pure = op.opcode in OPERATIONS or (op.opcode == "load" and op.access.region in tables)
            if is_pure and args and op.bits <= _WIDEST and all(arg in inside for arg in args):
                inside[op] = None
        block, algebra = Block(ops=[op for op in inside if op not in found]), Algebra()
        forms = {op: algebra.identity(op) for op in found}
        for op, form in _Transparent(block, tables, algebra, fuses_lookups=False).forms.items():
            args = _variables(op)
            if all(arg in forms for arg in args) and all(source in found for source, _ in form.terms):
                # General registers shift a whole word at once.
                is_of_a_word = len(args) == 1 and len(forms[args[0]].terms) > 1 and args[0].ones >> 8
                forms |= {} if is_of_a_word else {op: form}
        self.ends = {op: form for op, form in forms.items() if not users[op] <= forms.keys() - found.keys()}
        self.places: dict[Op, int] = {}
        """Of each end, in the rows that come out."""
        self.terms: dict[tuple[int, Op, Columns], dict[int, list[int]]] = defaultdict(
            lambda: defaultdict(list)
        )
        """For a row and a map of a vector, the positions that each of the row's bytes takes."""
        end = 0
        for op, form in self.ends.items():
            self.places[op] = end + -end % storage_size(op.bits)
            end = self.places[op] + storage_size(op.bits)
            for (source, _), part in form.terms.items():
                for n, byte in enumerate(found[source]):
                    self._note(byte, part.values[8 * n : 8 * n + 8], range(self.places[op], end))
        self.rows = -(-end // IN_A_ROW)
        between = forms.keys() - found.keys()
        in_words = sum(_OPERATIONS_A_BIT * 8 if op.opcode in ("load", "linear") else 1 for op in between)
        in_words += sum(3 * len(bytes_) - 2 for bytes_ in found.values())
        maps = {key[1:] for key in self.terms if not _keeps(key[2])}
        moves = sum(max(map(len, sources.values())) for sources in self.terms.values())
        in_vectors = _OPERATIONS_A_MAP * len(maps) + 2 * moves + len(self.ends)
        self.pays = in_vectors < in_words and all(op.bits <= _WIDEST for op in self.ends)

    def _note(self, byte: Byte, columns: Columns, places: range) -> None:
        for n, place in enumerate(places):
            if any(part := tuple(column >> 8 * n & 0xFF for column in columns)):
                self.terms[place // IN_A_ROW, byte.vector, part][place % IN_A_ROW].append(byte.position)

    def row(self, shuffles: Shuffles, number: int) -> Op:
        """It lacks the constants of the ends' forms."""
        math, parts = shuffles.math, []
        for (row, vector, columns), sources in self.terms.items():
            if row == number:
                mapped = vector if _keeps(columns) else shuffles.constant(_table_of(columns), [vector])
                for turn in range(max(map(len, sources.values()))):
                    picks = [(*sources.get(n, [])[turn:], NOTHING)[0] for n in range(IN_A_ROW)]
                    parts.append(math.shuffled(mapped, picks))
        while len(parts) > 1:
            # As a tree, since the next round waits for it.
            parts = [*parts[2:], math.bitwise("xor", *parts[:2])]
        return parts[0] if parts else math.zero


def _variables(op: Op) -> list[Op]:
    return [arg for arg in op.args if arg.opcode not in ("const", "address")]


def _keeps(columns: Columns) -> bool:
    return columns == tuple(1 << n for n in range(8))


def _table_of(columns: Columns) -> tuple[int, ...]:
    return tuple(reduce(xor, (each for n, each in enumerate(columns) if x >> n & 1), 0) for x in range(256))
