"""Instruction selection: from one run of IR to a graph of operations, each with its alternative forms."""

from roundsmith.compiler.ir.core import Op
from roundsmith.compiler.x86.isa import vector_forms
from roundsmith.compiler.x86.isa.forms import INPUTS, Address, moves
from roundsmith.compiler.x86.isa.instructions import LITERAL, Mem
from roundsmith.compiler.x86.isa.registers import MASKS, V0, vector_register_count
from roundsmith.compiler.x86.isa.vectors import instruction_of, width_of
from roundsmith.compiler.x86.select.graph import Graph, Operation, Value
from roundsmith.compiler.x86.select.run import Run
from roundsmith.compiler.x86.select.scalars import ScalarSelector
from roundsmith.compiler.x86.select.target import Features

_SHARED_WITHIN = 24
"""Operations. A vector that is wanted again only later than this is loaded again."""
_WORTH_A_REGISTER = 4
"""Users. So many loads of one vector could fill the load ports."""


def select(run: Run, features: Features) -> Graph:
    return _Selector(run, features).finish()


class _Selector(ScalarSelector):
    """Adds vectors. A constant one starts out in memory, like a value that has been spilled."""

    def __init__(self, run: Run, features: Features) -> None:
        super().__init__(run, features)
        leaving = [*run.entry.values(), *run.exit.values(), *(op for _, op in run.stores)]
        everything = (value for op in (*run.ops, *leaving) for value in (op, *op.args))
        size = max((value.bits // 8 for value in everything if self._is_vector(value)), default=0)
        self.graph.registers |= (1 << vector_register_count(size, run.word)) - 1 << V0 | MASKS * (size == 64)
        self.graph.moves = moves(run.word, size, vector_forms.move_name(size, features.avx))
        self.loaded: dict[Op, tuple[int, Value]] = {}

    def _is_vector(self, op: Op) -> bool:
        return op.bits > 8 * self.run.word

    def finish(self) -> Graph:
        # In source order, so that a load knows which user it was last made for.
        for op in self.run.ops:
            if op.opcode in ("vector", "mask") and not self._is_masked(op):
                self.value(op)
        graph = super().finish()
        for op, value in self.made.items():
            value.vector_bytes = op.bits // 8 if self._is_vector(op) else 0
        return graph

    def value(self, op: Op) -> Value:
        if self._is_vector(op) and op.opcode == "const" and op not in self.made:
            self.made[op] = self._new()
            self.made[op].home = Mem("", None, size=op.bits // 8, symbol=f"{LITERAL}{op.ones:x}")
        return self.made[op] if self._is_vector(op) and op in self.made else super().value(op)

    def _store(
        self, at: Op, address: Address, inputs: dict[int, Value], data: Op, late: float = 0
    ) -> Operation:
        if data.opcode == "mask":
            ways = vector_forms.store_mask(address)
        elif self._is_vector(data):
            ways = vector_forms.store(address, data.bits // 8, self.features.avx)
        else:
            return super()._store(at, address, inputs, data, late)
        return self._add(ways, at, {0: self.value(data)} | inputs, late=late)

    def _select(self, op: Op) -> Value:
        if op.opcode in ("vector", "mask"):
            return self._operation(op)
        return self._load(op, op) if self._is_vector(op) else super()._select(op)

    def _load(self, op: Op, at: Op) -> Value:
        (address, inputs), size = self._address(op), op.bits // 8
        if op.opcode == "gather":
            place = address.template._replace(vector=size)
            ways = vector_forms.gather(address._replace(template=place, is_gather=True), size)
        elif op.opcode == "broadcast":
            ways = vector_forms.broadcast(address, size)
        else:
            ways = vector_forms.load(address, size, self.features.avx)
        operation = self._add(ways, at, inputs, [result := self._new(op.name)], late=-0.1 * (at is not op))
        self.accesses.append((op, operation))
        result.vector_bytes = size
        if at is not op:
            self.slight[result], operation.block = operation, op.block
        return result

    def _can_repeat(self, op: Op) -> bool:
        return op.opcode in ("load", "broadcast") and op in self.positions and self._is_fixed(op)

    def _operand(self, op: Op, user: Op) -> Value:
        if not (self._is_vector(op) and self._can_repeat(op)):
            return self.value(op)
        position, value = self.loaded.get(op, (0, None))
        if value is None or self.positions[user] - position > _SHARED_WITHIN:
            value = self._load(op, user)
        self.loaded[op] = self.positions[user], value
        return value

    def _can_fold(self, op: Op, user: Op) -> bool:
        if not self._is_vector(op) or user.args.count(op) > 1:
            return False
        if (
            op.bits == 128
            and not (self.features.avx and instruction_of(user).row.has_vex)
            and not self._is_aligned(op)
        ):
            # SSE would fault.
            return False
        here = self.positions[user]
        near = (u for u in self.users[op] if u and abs(self.positions[u] - here) < _SHARED_WITHIN)
        if self._can_repeat(op) and len(list(near)) >= _WORTH_A_REGISTER:
            return False
        if op.opcode == "broadcast":
            fits = op.bits == 512 and 8 * op.access.size == user.attr[1] in (32, 64)
            return fits and self._can_repeat(op)
        return self._can_repeat(op) or self._folds(op, user)

    def _is_aligned(self, op: Op) -> bool:
        """Whether it loads from a whole number of vectors into a buffer, which the frame aligns."""
        if op.opcode != "load" or op.index:
            return False
        base, distances = op.args[0], op.access.offset
        while base.opcode == "advance":
            base, distances = base.args[0], distances | base.args[1].ones
        return (
            base.opcode == "address"
            and base.attr[0] not in self.run.tables
            and not distances % (op.bits // 8)
        )

    def _is_masked(self, op: Op) -> bool:
        """Whether it is a sum that only a blend takes, and so can write just those lanes itself."""
        user, *others = self.users[op]
        is_blended = user and not others and user.attr == ("blend", op.attr[1]) and user.args[1] is op
        return bool(is_blended) and op.lanewise in ("add", "sub")

    def _operation(self, op: Op) -> Value:
        inner, size = op.args[1] if op.args[1:] else op, width_of(op) // 8
        if op.args[1:] and inner in self.positions and inner.opcode == "vector" and self._is_masked(inner):
            operands = (self._operand(arg, op) for arg in (op.args[0], *inner.args, op.args[2]))
            under_mask = vector_forms.masked(instruction_of(inner).mnemonic, size)
            return self._compute(under_mask, op, *operands)
        name, immediates, avx = instruction_of(op).mnemonic, op.attr[2:], self.features.avx
        described, folded = instruction_of(op).operation, None
        places = [place] if (place := vector_forms.memory_position(name, size)) is not None else []
        if described.commutes or name == "vpternlogd":
            places = list(range(len(op.args)))
        inputs: dict[int, Value] = {}
        for position in (place for place in reversed(places) if self._can_fold(op.args[place], op)):
            spare = [position, *range(len(op.args), INPUTS)]
            if len(spare) > 1 or not op.args[position].index:
                address, inputs = self._address(op.args[position], spare[0], spare[-1])
                repeats = size * (op.args[position].opcode == "broadcast")
                folded = position, address._replace(template=address.template._replace(vector=repeats))
                break
        for position, arg in enumerate(op.args):
            if not folded or position != folded[0]:
                inputs[position] = self._operand(arg, op)
        if "s" in described.operands:
            ways = vector_forms.from_scalar(name, size, avx, immediates)
        else:
            ways = vector_forms.operation(name, size, avx, immediates, folded)
        operation = self._add(ways, op, inputs, [result := self._new(op.name)])
        if folded:
            self.accesses.append((op.args[folded[0]], operation))
        return result
