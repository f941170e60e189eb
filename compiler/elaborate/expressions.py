"""Elaborates expressions. Every call is inlined."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from roundsmith.compiler.elaborate import memory, pieces, scalars
from roundsmith.compiler.elaborate.bitslice import as_circuit
from roundsmith.compiler.elaborate.memory import LONGEST_UNROLLED_COPY, Value, View
from roundsmith.compiler.elaborate.plan import Plan, Replan
from roundsmith.compiler.elaborate.scalars import Scalar
from roundsmith.compiler.elaborate.whole_calls import as_field_operation, as_instruction
from roundsmith.compiler.ir.builder import Builder
from roundsmith.compiler.ir.core import Op
from roundsmith.dsl import tree as t
from roundsmith.dsl.evaluator import zero_of
from roundsmith.dsl.types import Array, Type, Word, element_count, shape_of

_OPERATIONS_A_LOOKUP = 20
"""Once it is hidden."""
_OPERATIONS_WORTH_A_LOOP = 6
"""For each item of an array."""


@dataclass(frozen=True)
class Owned:
    """A variable that lives in memory, and is assigned there."""

    view: View


Environment = dict[t.Variable, Value | Owned]


class ExpressionElaborator(ABC):
    def __init__(self, b: Builder, plan: Plan, state: Environment, is_hot: bool) -> None:
        self.b, self.plan, self.is_hot = b, plan, is_hot
        self.variables: Environment = dict(state)
        self.predicate: Op | None = None
        """False where the code being built is in an arm that the data did not take."""
        self.changing_regions: set[str] = set()
        """The regions that the function being inlined can write."""
        self.written_regions: set[str] = set()
        """The state that any entry point so far can write."""
        self.circuits_made = 0
        self.operations_to_come = 0
        """About how many the look-ups and linear maps so far will become."""
        self._tables: dict[int, tuple[Value, View | None]] = {}

    @abstractmethod
    def run(self, statements: Sequence[t.Statement]) -> None: ...

    @abstractmethod
    def call(self, function: t.Function, arguments: Sequence[Value]) -> Value: ...

    @abstractmethod
    def inline(self, function: t.Function, arguments: Sequence[Value]) -> Value: ...

    @abstractmethod
    def either(
        self, condition: Op, on_data: bool, arms: Sequence[Callable[[], Value]], kind: Type
    ) -> Value: ...

    def scalar(self, node: t.Expr) -> Scalar:
        value = self.value(node)
        assert isinstance(value, Op | int)
        return value

    def value(self, node: t.Expr) -> Value:
        """An array may come back as a view, which must be used or `held` before anything is stored."""
        b = self.b
        match node:
            case t.Const():
                return node.value
            case t.Binary():
                return scalars.binary(b, node, self.scalar(node.left), self.scalar(node.right))
            case t.Read():
                found = self.variables[node.variable]
                return self.loaded(found.view) if isinstance(found, Owned) else found
            case t.Index():
                return self._index(node)
            case t.Convert():
                return scalars.convert(b, node, self.scalar(node.operand))
            case t.Unary():
                return scalars.unary(b, node, self.scalar(node.operand))
            case t.Items():
                return tuple([self.held(self.value(item)) for item in node.items])
            case t.Field():
                whole = self.value(node.tuple)
                assert isinstance(whole, tuple)
                return whole[node.position]
            case t.Build():
                return self._build(node)
            case t.Concat():
                left = self.held(self.items(self.value(node.left)))
                right = self.held(self.items(self.value(node.right)))
                return self.items(left) + self.items(right)
            case t.Choose():
                condition = self.scalar(node.condition)
                if isinstance(condition, int):
                    return self.value(node.then if condition else node.otherwise)
                arms = [lambda: self.value(node.then), lambda: self.value(node.otherwise)]
                return self.either(condition, node.on_data, arms, node.type)
            case t.Call():
                return self._call(node)
            case t.Block():
                self.run(node.statements)
                return self.value(node.value)
        raise AssertionError(node)

    def held(self, value: Value) -> Value:
        """The value in a form that no later store of this function can alter."""
        if isinstance(value, tuple) and self.changing_regions and not set(map(type, value)) <= {int, Op}:
            return tuple([self.held(item) for item in value])
        if not isinstance(value, View) or value.region not in self.changing_regions:
            return value
        if element_count(value.type) <= LONGEST_UNROLLED_COPY:
            return memory.read(self.b, value)
        return memory.copied(self.b, value, value.type, "copy")

    def items(self, array: Value) -> tuple[Value, ...]:
        if isinstance(array, View) and isinstance(array.type, Array):
            return tuple([self.loaded(memory.row(self.b, array, i)) for i in range(array.type.length)])
        assert isinstance(array, tuple)
        return array

    def table(self, array: tuple[Value, ...], kind: Type, hint: str) -> View | None:
        """None unless the array is constant. The same few tables are indexed thousands of times."""
        if id(array) not in self._tables:
            self._tables[id(array)] = array, memory.as_table(self.b, array, kind, hint)
        view = self._tables[id(array)][1]
        return view if view is None or view.type == kind else memory.as_table(self.b, array, kind, hint)

    def move_to_memory(self, variable: t.Variable) -> Replan:
        assert variable not in self.plan.in_memory
        self.plan.in_memory.add(variable)
        return Replan()

    def loaded(self, view: View) -> Value:
        """A scalar is read at once; an array stays where it is."""
        return view if isinstance(view.type, Array) else memory.read(self.b, view)

    def _call(self, node: t.Call) -> Value:
        arguments = []
        for position, argument in enumerate(node.arguments):
            value = self.value(argument)
            later = node.arguments[position + 1 :]
            if self.changing_regions and any(isinstance(inner, t.Call) for inner in t.walk(later)):
                value = self.held(value)
            arguments.append(value)
        made = as_circuit(self.b, node.function, arguments)
        self.circuits_made += made is not None
        if made is None and "aes_round" in self.plan.instructions:
            made = as_instruction(self.b, node.function, arguments)
        for replaced in pieces.converted, as_field_operation:
            made = replaced(self.b, node.function, arguments) if made is None else made
        return self.call(node.function, arguments) if made is None else made

    def positions(self, kind: Type, indices: Sequence[t.Expr]) -> list[Scalar] | None:
        """None if one is outside its array, which only happens in code that is never run."""
        positions = [self.scalar(index) for index in indices]
        for axis, (position, length) in enumerate(zip(positions, shape_of(kind), strict=False)):
            if not length or (isinstance(position, int) and not 0 <= position < length):
                return None
            if self.predicate is not None and isinstance(indices[axis].type, Word):
                # An arm that is not taken leaves memory as it was, so a word from there can be out of bounds.
                positions[axis] = scalars.confined(self.b, position, length)
        return positions

    def _index(self, node: t.Index) -> Value:
        path = [node]
        while isinstance(path[0].array, t.Index):
            path.insert(0, path[0].array)
        root = path[0].array
        array = None if isinstance(root, t.Read) else self.held(self.value(root))
        positions = self.positions(root.type, [step.index for step in path])
        if positions is None:
            return zero_of(node.type)
        self.operations_to_come += _OPERATIONS_A_LOOKUP * any(isinstance(each, Op) for each in positions)
        value = self.value(root) if array is None else array
        named = root.variable if isinstance(root, t.Read) else root
        hint = named.name if isinstance(named, t.Const | t.Variable) else ""
        for step, position in zip(path, positions, strict=True):
            if isinstance(value, tuple):
                if isinstance(position, int):
                    value, hint = value[position], hint and f"{hint}_{position}"
                    continue
                found = memory.spaced_row(self.b, value, position, step.type)
                if found and found.region not in self.written_regions:
                    value = found
                    continue
                table = self.table(value, step.array.type, hint)
                if table is None and isinstance(root, t.Read) and root.variable not in self.plan.in_memory:
                    raise self.move_to_memory(root.variable)
                value = table or memory.copied(self.b, value, step.array.type, hint)
            assert isinstance(value, View)
            value = memory.row(self.b, value, position)
        return self.loaded(value) if isinstance(value, View) else value

    def _build(self, node: t.Build) -> Value:
        assert isinstance(node.type, Array)

        def item(position: Scalar) -> Value:
            self.variables[node.index] = position
            return self.held(self.value(node.item))

        is_short = self.is_hot or node.type.length <= LONGEST_UNROLLED_COPY or self.plan.is_bits(node.type)
        if not is_short and (part := self._slice(node)) is not None:
            return part
        is_short = is_short and id(node) not in self.plan.built_in_loops
        if is_short or self.plan.assigned((t.Evaluate(node.place, node.item),)):
            before = self.b.op_count, self.circuits_made
            items = tuple([item(position) for position in range(node.type.length)])
            if self.plan.longest_unrolled and self.circuits_made == before[1]:
                self._roll_if_long(node, self.b.op_count - before[0], len(items))
            return items
        buffer, outer = memory.new_buffer(self.b, node.type, ""), dict(self.variables)
        b = self.b
        memory.count_up(b, node.type.length, lambda i: memory.write(b, memory.row(b, buffer, i), item(i)))
        self.variables = outer
        return buffer

    def _roll_if_long(self, node: t.Build, size: int, count: int) -> None:
        """A loop also loads each item's operands and stores its result, so short items stay as they are."""
        is_long = size > max(self.plan.longest_unrolled, _OPERATIONS_WORTH_A_LOOP * count) and count > 1
        if is_long and id(node) not in self.plan.built_in_loops:
            self.plan.built_in_loops.add(id(node))
            raise Replan

    def _slice(self, node: t.Build) -> Value | None:
        """Neighbouring elements of a variable, left where they are."""
        match node.item:
            case t.Index(array=t.Read() as array, index=t.Read() as index):
                start = 0
            case t.Index(
                array=t.Read() as array,
                index=t.Binary(op="add", left=t.Const(value=int(start)), right=t.Read() as index)
                | t.Binary(op="add", left=t.Read() as index, right=t.Const(value=int(start))),
            ):
                pass
            case _:
                return None
        whole, length = self.value(array), shape_of(node.type)[0]
        if index.variable is not node.index or not isinstance(whole, View):
            return None
        if not 0 <= start <= shape_of(whole.type)[0] - length:
            return None
        first = memory.row(self.b, whole, start)
        return replace(first, type=Array(first.type, length))
