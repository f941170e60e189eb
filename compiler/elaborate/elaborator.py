"""Elaborates statements and calls.

Variables are SSA values unless the plan puts them in memory. A branch on data runs both arms and selects.
"""

import contextlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import cast

from roundsmith.compiler.elaborate import memory, scalars
from roundsmith.compiler.elaborate.expressions import Environment, ExpressionElaborator, Owned
from roundsmith.compiler.elaborate.memory import Value, leaves, parts_of
from roundsmith.compiler.elaborate.plan import Plan, Replan, period_of
from roundsmith.compiler.elaborate.scalars import Scalar, as_op
from roundsmith.compiler.elaborate.sliding import Slider
from roundsmith.compiler.elaborate.summaries import summarised
from roundsmith.compiler.ir.builder import Builder
from roundsmith.compiler.ir.core import INDEX, Op, Unrolled, mask
from roundsmith.dsl import limits
from roundsmith.dsl import tree as t
from roundsmith.dsl.diagnostics import error
from roundsmith.dsl.evaluator import zero_of
from roundsmith.dsl.types import Array, Bool, Int, Tuple, Type, element_count, scalar_of

_SETUP_LOOP_BUDGET = 120
_STRAIGHT_FUNCTION_BUDGET = 6000
_TRIPS_TO_JUDGE = 8
"""A key schedule often does its dear step in the first of every few trips."""
_ALWAYS_UNROLLED_TRIPS = 4
_LIBRARY_TRIPS = 128
_SHORT_LOOP_BUDGET = 6000
_HOT_LOOP_BUDGET = 12_000
_TOO_MANY_TRIPS = 1 << 32

_RETURNED = t.Variable("returned", Bool())


def _cannot_fail(part: object) -> bool:
    """Whatever the index is, and with no effect."""
    if isinstance(part, t.Binary):
        return isinstance(part.right, t.Const) or part.type == Bool()
    return isinstance(part, t.Const | t.Read | t.Unary | t.Choose)


class Elaborator(ExpressionElaborator):
    def __init__(self, b: Builder, plan: Plan, state: Environment, is_hot: bool) -> None:
        super().__init__(b, plan, state, is_hot)
        self._result = t.Variable("", Tuple())
        self._sections: Counter[str] = Counter()
        self._work = 0
        self.zeroings: dict[str, list[Op]] = {}
        """What clears each array that is declared outside all loops and branches."""
        self.kernels: dict[t.Function, Callable[..., None]] = {}
        """Entry points that setup code calls, and does not inline."""
        self.slider: Slider | None = None
        """That of the innermost loop."""
        self._indices: dict[object, range] = {}
        """The values that the index takes in each copy of a short rolled loop's body."""

    def call(self, function: t.Function, arguments: Sequence[Value]) -> Value:
        if function in self.kernels and self.predicate is None:
            self.kernels[function](*arguments)
            return ()
        looked_up = summarised(self, function, arguments)
        return self.inline(function, arguments) if looked_up is None else looked_up

    def inline(self, function: t.Function, arguments: Sequence[Value]) -> Value:
        outer = self.variables, self._result, self.changing_regions, self.b.origin
        self.variables = {variable: value for variable, value in outer[0].items() if variable.is_state}
        homes = [self.variables[variable] for variable in self.plan.state_written(function)]
        self.changing_regions = {home.view.region for home in homes if isinstance(home, Owned)}
        self.written_regions |= self.changing_regions
        self._result, self.variables[_RETURNED] = t.Variable("", function.result), 0
        for parameter, argument in zip(function.parameters, arguments, strict=True):
            self._declare(parameter, argument)
        self.run(function.body)
        result = self.variables.get(self._result, ())
        assert not isinstance(result, Owned)
        outer[0].update((variable, value) for variable, value in self.variables.items() if variable.is_state)
        self.variables, self._result, self.changing_regions, self.b.origin = outer
        return result

    def run(self, statements: Sequence[t.Statement]) -> None:
        for statement in statements:
            returned = self.variables[_RETURNED]
            if isinstance(returned, Op):
                self._unless_returned(returned, statement)
            elif returned:
                return
            else:
                self._statement(statement)

    def _unless_returned(self, returned: Op, statement: t.Statement) -> None:
        """Only the state and the result outlive a return. Locals just go on, as the checker assumes."""
        going_on: Environment = {}

        def arm() -> Value:
            self.variables[_RETURNED] = 0
            self._statement(statement)
            for variable in list(self.variables):
                if not variable.is_state and variable not in (_RETURNED, self._result):
                    going_on[variable] = self.variables.pop(variable)
            return ()

        self.either(returned, True, [tuple, arm], Tuple())
        self.variables.update(going_on)

    def _statement(self, node: t.Statement) -> None:
        self._work += 1
        if max(self.b.op_count, self._work // 4) > limits.UNROLLED_OPERATIONS:
            cause = f"inlined and unrolled, this is more than {limits.UNROLLED_OPERATIONS:,} operations"
            raise error(node.place, cause, "turn repeated calls into a loop")
        if not node.place.source.is_library:
            self.b.origin = self.b.origin._replace(place=node.place)
        match node:
            case t.Declare():
                self._declare(node.variable, self.value(node.value))
            case t.Assign():
                self._assign(node)
            case t.Evaluate():
                self.value(node.expr)
            case t.For():
                self._for(node)
            case t.While():
                self._while(node)
            case t.If():
                condition = self._condition(node.condition)
                if isinstance(condition, int):
                    self.run(node.then if condition else node.otherwise)
                else:
                    arms = [lambda: self._arm(node.then), lambda: self._arm(node.otherwise)]
                    self.either(condition, node.on_data, arms, Tuple())
            case t.Section():
                with self._section(node.name):
                    self.run(node.body)
            case t.Return():
                self.variables[self._result] = self.held(self.value(node.value))
                self.variables[_RETURNED] = 1

    def _condition(self, node: t.Expr) -> Scalar:
        """A test of a rolled loop's index may have one answer in all the trips of one copy of the body."""
        parts = list(t.walk([node])) if self._indices else []
        read = (
            {part.variable for part in parts if isinstance(part, t.Read)}
            if all(map(_cannot_fail, parts))
            else ()
        )
        unknown = [variable for variable in read if not isinstance(self.variables[variable], int)]
        if len(unknown) == 1 and isinstance(unknown[0].type, Int):
            held, answers = self.variables[index := unknown[0]], set()
            for value in self._indices.get(held, ()):
                self.variables[index] = value
                answers.add(self.scalar(node))
            self.variables[index] = held
            if len(answers) == 1:
                return answers.pop()
        return self.scalar(node)

    def _arm(self, statements: Sequence[t.Statement]) -> Value:
        self.run(statements)
        return ()

    @contextlib.contextmanager
    def _section(self, name: str) -> Iterator[None]:
        outer = self.b.origin
        self._sections[name] += 1
        self.b.origin = outer._replace(section=name, instance=self._sections[name])
        yield
        self.b.origin = outer

    def _declare(self, variable: t.Variable, value: Value) -> None:
        if variable in self.plan.in_memory:
            made = len(self.b.block.ops)
            view = memory.copied(self.b, value, variable.type, variable.name)
            if self.b.block is self.b.function.body and all(leaf == 0 for leaf in leaves(value)):
                self.zeroings[view.region] = self.b.block.ops[made:]
            self.changing_regions.add(view.region)
            self.variables[variable] = Owned(view)
        else:
            self.variables[variable] = self._named(self.held(value), variable.name)

    def _named(self, value: Value, name: str) -> Value:
        if isinstance(value, Op) and name and value.opcode != "parameter" and value.origin is self.b.origin:
            value.name = name
        elif isinstance(value, Op):
            value.name = value.name or name
        elif isinstance(value, tuple) and name:
            for position, item in enumerate(value):
                if isinstance(item, Op) and not item.name:
                    item.name = f"{name}[{position}]"
        return value

    def _assign(self, node: t.Assign) -> None:
        values = [self.held(self.value(value)) for value in node.values]
        paths = [self.positions(target.variable.type, target.indices) for target in node.targets]
        for target, path, value in zip(node.targets, paths, values, strict=True):
            if path is None:
                continue
            variable, old = target.variable, self.variables[target.variable]
            known = [position for position in path if isinstance(position, int)]
            if isinstance(old, Owned):
                if not path and self.slider and self.slider.slide(variable, old.view, value):
                    continue
                view = old.view
                for position in path:
                    view = memory.row(self.b, view, position)
                # No condition on data can decide an int.
                is_int = isinstance(scalar_of(variable.type), Int)
                memory.write(self.b, view, value, None if is_int else self.predicate)
            elif len(known) < len(path):
                raise self.move_to_memory(variable)
            else:
                self._named(value, variable.name + "".join(f"[{position}]" for position in known))
                self.variables[variable] = self._replaced(old, known, value)

    def _replaced(self, old: Value, path: Sequence[int], value: Value) -> Value:
        if not path:
            return value
        items, at = self.items(old), path[0]
        return (*items[:at], self._replaced(items[at], path[1:], value), *items[at + 1 :])

    def either(self, condition: Op, on_data: bool, arms: Sequence[Callable[[], Value]], kind: Type) -> Value:
        if condition.constant is not None:
            return arms[not condition.constant]()
        b, before, predicate = self.b, self.variables, self.predicate
        result = t.Variable("", kind)
        outcomes: list[Environment] = []

        def run_arm(arm: Callable[[], Value]) -> None:
            self.variables = dict(before)
            value = memory.read(b, arm())
            self.variables[result] = value
            outcomes.append(self.variables)

        if on_data:
            for arm, taken in zip(arms, (condition, b.xor(condition, 1)), strict=True):
                self.predicate = taken if predicate is None else b.and_(predicate, taken)
                run_arm(arm)
            self.predicate = predicate
            self.variables = self._merged(outcomes, lambda x, y: b.select(condition, x, y))
        else:
            self._branch(condition, [partial(run_arm, arm) for arm in arms], outcomes, [*before, result])
        value = self.variables.pop(result)
        assert not isinstance(value, Owned)
        return value

    def _branch(
        self,
        condition: Op,
        arms: Sequence[Callable[[], None]],
        outcomes: list[Environment],
        outer: list[t.Variable],
    ) -> None:
        b, before = self.b, self.variables

        def leaving(arm: Callable[[], None]) -> None:
            arm()
            # Nothing that was made inside the arm can be named outside it.
            left = {v: outcomes[-1][v] for v in [*outer, self._result] if v in outcomes[-1]}
            outcomes[-1] = {
                v: value if value is before.get(v) or isinstance(value, Owned) else memory.read(b, value)
                for v, value in left.items()
            }

        blocks = tuple(b.nested([], partial(leaving, arm)) for arm in arms)
        for outcome in outcomes:
            if any(self._result in other for other in outcomes):
                outcome.setdefault(self._result, zero_of(self._result.type))

        def yielded(x: Op, y: Op) -> Op:
            blocks[0].results.append(x)
            blocks[1].results.append(y)
            return x

        self._merged(outcomes, yielded)
        results = iter(b.structured("if", (condition,), blocks))
        self.variables = self._merged(outcomes, lambda x, y: next(results))

    def _merged(self, outcomes: Sequence[Environment], choose: Callable[[Op, Op], Op]) -> Environment:
        def merge(x: Value, y: Value, kind: Type) -> Value:
            if x is y or x == y:
                return x
            if isinstance(kind, Array | Tuple):
                triples = zip(self.items(x), self.items(y), parts_of(kind), strict=True)
                return tuple([merge(*triple) for triple in triples])
            assert isinstance(x, Op | int) and isinstance(y, Op | int)
            return scalars.settled(choose(as_op(self.b, x, kind), as_op(self.b, y, kind)), kind)

        first, second = outcomes
        merged = second | first
        for variable, x in first.items():
            y = second.get(variable, x)
            if x is not y and not isinstance(x, Owned) and not isinstance(y, Owned):
                merged[variable] = merge(x, y, variable.type)
        return merged

    def _for(self, node: t.For) -> None:
        start, count = self.scalar(node.start), self.scalar(node.count)
        copies = self.plan.tried[node.place, self.is_hot] = self.plan.rolled.get((node.place, self.is_hot))
        if isinstance(count, Op):
            self._rolled_for(node, start, scalars.positive_part(self.b, count, node.count.type), 1)
        elif copies and count >= 2 * copies:
            done = count - count % copies
            self._rolled_for(node, start, self.b.const(count // copies, INDEX), copies)
            for trip in range(done, count):
                self._trip(node, start, trip)
        else:
            self._unrolled_for(node, start, count)

    def _trip(self, node: t.For, start: Scalar, trip: int) -> None:
        distance = trip * node.step
        index = start + distance if isinstance(start, int) else self.b.add(start, distance)
        self.variables[node.index] = index
        self.run(node.body)

    def _unrolled_for(self, node: t.For, start: Scalar, count: int) -> None:
        is_library = node.place.source.is_library
        budget = _HOT_LOOP_BUDGET if self.is_hot else _SETUP_LOOP_BUDGET
        if count <= (_LIBRARY_TRIPS if is_library else _ALWAYS_UNROLLED_TRIPS):
            budget = max(budget, _SHORT_LOOP_BUDGET)
        budget = (is_small := self.plan.longest_unrolled) or budget
        made, work = self.b.op_count, self._work
        circuits, to_come = self.circuits_made, self.operations_to_come
        for trip in range(count):
            self._trip(node, start, trip)
            self._work += 1
            so_far = max(self.b.op_count - made, (self._work - work) // 16)
            size = so_far * count // (trip + 1)
            so_far += self.operations_to_come - to_come
            judged = max(trip + 1, min(count, _TRIPS_TO_JUDGE))
            has_room = self.b.op_count + self.operations_to_come < _STRAIGHT_FUNCTION_BUDGET
            stays_straight = (
                has_room and so_far * count < self.plan.longest_straight * judged and not is_small
            )
            has_circuits = self.circuits_made > circuits
            if has_circuits and not (is_small and 0 < 2 * period_of(node) <= count):
                # Rolled, it might no longer know its tables.
                budget = max(budget, _SHORT_LOOP_BUDGET)
            is_long = trip + 1 < count and size > budget
            if is_long and not self.is_hot:
                self.plan.straight_sizes[node.place] = so_far * count // (trip + 1)
            if is_long and not stays_straight:
                periods = -(-size * period_of(node) // count)
                room = _HOT_LOOP_BUDGET // 8 if self.is_hot else min(budget, periods)
                room = periods * has_circuits if is_small else room
                self.plan.roll(node.place, self.is_hot, count, size, room)
                raise Replan
        if self.is_hot and count > 1 and not is_library:
            before, _, times = self.b.function.unrolled.get(node.place, Unrolled())
            self.b.function.unrolled[node.place] = Unrolled(before + self.b.op_count - made, count, times + 1)

    def _rolled_for(self, node: t.For, start: Scalar, trips: Op, copies: int) -> None:
        """The counter leaves out the index's low bits, so that each copy of the body still knows them."""
        b, kind = self.b, node.index.type
        assert isinstance(kind, Int) and kind.low is not None and kind.high is not None
        stride = copies * node.step
        known = (stride & -stride) - 1 if isinstance(start, int) and copies > 1 else 0
        lowest = min(0, stride - node.step)
        lead = -lowest + ((start + lowest) & known if isinstance(start, int) else 0)
        first = b.add(as_op(b, start, kind), -lead)
        stop = b.add(first, b.mul(trips, stride))

        outer = self.slider
        slider = Slider(self, (node.place, self.is_hot), trips.constant or _TOO_MANY_TRIPS)

        def trip(counter: Op, *pointers: Op) -> Sequence[Op]:
            counter.name, self.slider = node.index.name, slider
            slider.begin_trip(pointers)
            for copy in range(copies):
                if isinstance(start, int) and 0 < (count := trips.constant or 0) <= _LIBRARY_TRIPS:
                    values = range(start + copy * node.step, start + count * stride, stride)
                    self._indices[b.add(b.add(counter, lead), copy * node.step)] = values
                self._trip(node, b.add(counter, lead), copy)
            following = b.add(counter, stride)
            return b.ne(following, stop), following, *slider.end_trip()

        def loop() -> Value:
            slider.close(self._loop(node.body, [first, *slider.open()], [ones], trip)[1:])
            self.slider = outer
            return ()

        ones = (mask(max(1, kind.high.bit_length())) if kind.low >= 0 else -1) & ~known
        self.either(b.ne(trips, 0), False, [loop, tuple], Tuple())

    def _while(self, node: t.While) -> None:
        b = self.b

        origin = b.origin

        def test() -> Op:
            b.origin = origin
            returned = self.variables[_RETURNED]
            assert isinstance(returned, Op | int)
            live = b.xor(as_op(b, returned, Bool()), 1)
            live = live if self.predicate is None else b.and_(live, self.predicate)
            going = self.either(live, True, [lambda: self.value(node.condition), lambda: 0], Bool())
            assert isinstance(going, Op | int)
            return as_op(b, going, Bool())

        def trip() -> Sequence[Op]:
            self.run(node.body)
            return [test()]

        def loop() -> Value:
            self._loop((t.Evaluate(node.place, node.condition), *node.body), [], [], trip)
            return ()

        # With its test at the end, the body is one straight run.
        self.either(test(), False, [loop, tuple], Tuple())

    def _loop(
        self,
        body: tuple[t.Statement, ...],
        counters: list[Op],
        ones: list[int],
        trip: Callable[..., Sequence[Op]],
    ) -> list[Op]:
        """A loop that carries `counters` and whatever `body` assigns. It gives the last counters."""
        b, assigned = self.b, self.plan.assigned(body)
        if any(isinstance(node, t.Return) for node in t.walk(body)):
            self.variables.setdefault(self._result, zero_of(self._result.type))
            assigned |= {_RETURNED, self._result}
        homes = {
            v: x
            for v, x in self.variables.items()
            if v in assigned and isinstance(x, Owned) and self.plan.is_register(v)
        }
        self.variables |= {variable: memory.read(b, home.view) for variable, home in homes.items()}
        carried = [v for v, value in self.variables.items() if v in assigned and not isinstance(value, Owned)]
        for variable in (each for each in carried if not self.plan.is_register(each)):
            if element_count(variable.type) > self.plan.most_carried and variable is not self._result:
                raise self.move_to_memory(variable)
        before = dict(self.variables)

        def each_trip(*parameters: Op) -> Sequence[Op]:
            self.variables.update(unflattened(carried, parameters[len(counters) :]))
            return [*trip(*parameters[: len(counters)]), *self.flattened(carried)]

        results = b.loop([*counters, *self.flattened(carried)], each_trip, ones)
        self.variables = before | unflattened(carried, results[len(counters) :])
        for variable, home in homes.items():
            memory.write(b, home.view, cast(Value, self.variables[variable]), self.predicate)
        self.variables |= homes
        return results[: len(counters)]

    def flattened(self, variables: Sequence[t.Variable]) -> list[Op]:
        def flatten(value: Value | Owned, kind: Type) -> Iterator[Op]:
            assert not isinstance(value, Owned)
            if isinstance(value, Op | int):
                yield as_op(self.b, value, kind)
            else:
                for item, part in zip(self.items(value), parts_of(kind), strict=True):
                    yield from flatten(item, part)

        return [op for variable in variables for op in flatten(self.variables[variable], variable.type)]


def unflattened(variables: Sequence[t.Variable], ops: Sequence[Op]) -> Environment:
    remaining = iter(ops)

    def take(kind: Type) -> Value:
        is_compound = isinstance(kind, Array | Tuple)
        return tuple([take(part) for part in parts_of(kind)]) if is_compound else next(remaining)

    return {variable: take(variable.type) for variable in variables}
