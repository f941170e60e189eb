"""Runs the checked tree, by turning each node into a closure once.

Values are ints and tuples. An array in a variable becomes a list when an element is stored, and a tuple
again when it is read whole, so arrays behave as values and a store does not copy.
"""

from collections.abc import Callable, Sequence
from typing import Any

from roundsmith.dsl import limits, operators
from roundsmith.dsl import tree as t
from roundsmith.dsl.diagnostics import Place, SpecError, error
from roundsmith.dsl.types import Array, Int, Tuple, Type, Word, element_count

Variables = dict[t.Variable, Any]
Code = Callable[[Variables], Any]
"""A statement's code gives None, or the value that its function returns."""

_ELEMENTS_A_STEP = 16
_BITS_A_STEP = 2048
_FACTOR_BITS_A_STEP = 128
_KEPT_BITS_A_STEP = 64


def zero_of(kind: Type) -> t.Constant:
    if isinstance(kind, Array):
        return (zero_of(kind.element),) * kind.length
    return tuple(map(zero_of, kind.items)) if isinstance(kind, Tuple) else 0


def frozen(value: Any) -> Any:
    if type(value) is not list:
        return value
    return tuple(value) if isinstance(value[0], int) else tuple(map(frozen, value))


class Evaluator:
    def __init__(self) -> None:
        self.state: Variables = {}
        self.steps_left = limits.EVALUATION_STEPS
        self._depth = 0
        self._functions: dict[t.Function, tuple[Code, int]] = {}
        self._results: dict[t.Function, dict[tuple[t.Constant, ...], Any]] = {}
        # The steps of the code translated so far; each loop and function takes its own out.
        self._cost = 0

    def evaluate(self, expr: t.Expr) -> t.Constant:
        code, cost = self._costed(lambda: self._expr(expr))
        self.spend(cost, expr.place)
        value: t.Constant = code({})
        return value

    def call(self, function: t.Function, arguments: Sequence[t.Constant]) -> Any:
        if function not in self._functions:
            self._functions[function] = self._costed(lambda: self._body(function.body))
            if _has_few_inputs(function):
                self._results[function] = {}
        known = self._results.get(function)
        if known is None:
            return self._run(function, arguments)
        if (key := tuple(arguments)) not in known:
            known[key] = self._run(function, arguments)
        return known[key]

    def _run(self, function: t.Function, arguments: Sequence[t.Constant]) -> Any:
        code, cost = self._functions[function]
        self.spend(cost, function.place)
        if self._depth >= limits.CALL_DEPTH:
            cause = f"calls of `{function.name}` are nested more than {limits.CALL_DEPTH} deep"
            raise error(function.place, cause, "end the recursion sooner, or use a loop")
        self._depth += 1
        try:
            result = code(dict(zip(function.parameters, arguments, strict=True)))
        finally:
            self._depth -= 1
        return () if result is None else result

    def _costed(self, translate: Callable[[], Code]) -> tuple[Code, int]:
        outer, self._cost = self._cost, 1
        code = translate()
        cost, self._cost = self._cost, outer
        return code, cost

    def spend(self, steps: int, place: Place) -> None:
        self.steps_left -= steps
        if self.steps_left < 0:
            cause = f"this takes more than {limits.EVALUATION_STEPS:,} steps to evaluate"
            raise error(place, cause, "check that the loop ends, or write the result as a table")

    def on_ints(
        self, op: t.BinaryOp, function: operators.BinaryFunction, a: int, b: int, place: Place
    ) -> int:
        """An operation that may have no result, or may be long."""
        try:
            result = function(a, b)
        except operators.NoValue as failure:
            raise error(place, *failure.args) from None
        if size := (a.bit_length() | result.bit_length()) // _BITS_A_STEP:
            other = result if op == "pow" else b if op in ("mul", "div", "mod") else 0
            self.spend(size * (1 + other.bit_length() // _FACTOR_BITS_A_STEP), place)
        return result

    def _kept(self, node: t.Expr) -> Code:
        """For an element of an array. Long ints pay for their memory."""
        code = self._expr(node)
        if not isinstance(node.type, Int):
            return code

        def paid(v: Variables) -> Any:
            if size := (value := code(v)).bit_length() // _KEPT_BITS_A_STEP:
                self.spend(size, node.place)
            return value

        return paid

    def _expr(self, node: t.Expr) -> Code:
        self._cost += 1 if isinstance(node, t.Const) else 1 + element_count(node.type) // _ELEMENTS_A_STEP
        match node:
            case t.Const(value=constant):
                return lambda _: constant
            case t.Read(variable=variable):
                read = self._raw(variable)
                return (lambda v: frozen(read(v))) if isinstance(node.type, Array) else read
            case t.Index():
                element = self._index(node)
                return (lambda v: frozen(element(v))) if isinstance(node.type, Array) else element
            case t.Items():
                items = [self._kept(item) for item in node.items]
                return lambda v: tuple([item(v) for item in items])
            case t.Field(position=position):
                whole = self._expr(node.tuple)
                return lambda v: whole(v)[position]
            case t.Build():
                return self._build(node)
            case t.Concat():
                left, right = self._expr(node.left), self._expr(node.right)
                return lambda v: left(v) + right(v)
            case t.Unary():
                function, operand = operators.unary(node.op, node.type), self._expr(node.operand)
                return lambda v: function(operand(v))
            case t.Binary():
                return self._binary(node)
            case t.Convert():
                return self._convert(node)
            case t.Choose():
                test, then, otherwise = map(self._expr, (node.condition, node.then, node.otherwise))
                return lambda v: then(v) if test(v) else otherwise(v)
            case t.Call(function=callee):
                arguments, call = [self._expr(argument) for argument in node.arguments], self.call
                return lambda v: call(callee, [argument(v) for argument in arguments])
            case t.Block():
                before, value = self._body(node.statements), self._expr(node.value)
                return lambda v: (before(v), value(v))[1]
        raise AssertionError(node)

    def _raw(self, variable: t.Variable) -> Code:
        return (lambda _: self.state[variable]) if variable.is_state else (lambda v: v[variable])

    def _index(self, node: t.Index) -> Code:
        path = [node]
        while isinstance(path[0].array, t.Index):
            path.insert(0, path[0].array)
        root = path[0].array
        indices = [self._subscript(step.index, step.array.type) for step in path]
        is_variable = isinstance(root, t.Read)
        base = self._raw(root.variable) if isinstance(root, t.Read) else self._expr(root)

        def element(v: Variables) -> Any:
            array = None if is_variable else base(v)
            positions = [index(v) for index in indices]
            value = base(v) if array is None else array
            for position in positions:
                value = value[position]
            return value

        if len(path) == 1 and not any(isinstance(part, t.Call) for part in t.walk([node.index])):
            only = indices[0]
            return lambda v: base(v)[only(v)]
        return element

    def _subscript(self, index: t.Expr, array: Type) -> Code:
        assert isinstance(array, Array)
        code, length = self._expr(index), array.length
        if _is_below(index, length):
            return code

        def checked(v: Variables) -> Any:
            position = code(v)
            if not 0 <= position < length:
                raise out_of_range(index.place, position, length)
            return position

        return checked

    def _build(self, node: t.Build) -> Code:
        (item, cost), index, length = self._costed(lambda: self._kept(node.item)), node.index, node.type
        assert isinstance(length, Array)

        def build(v: Variables) -> Any:
            self.spend(cost * length.length, node.place)
            items = []
            for v[index] in range(length.length):
                items.append(item(v))
            return tuple(items)

        return build

    def _binary(self, node: t.Binary) -> Code:
        function = operators.binary(node.op, node.left.type)
        left, right = self._expr(node.left), self._expr(node.right)
        count = node.right.type if node.op in ("shl", "shr") else None
        can_be_negative = isinstance(count, Int) and (count.low is None or count.low < 0)
        if isinstance(node.left.type, Int) or (can_be_negative):

            def guarded(v: Variables) -> Any:
                return self.on_ints(node.op, function, left(v), right(v), node.place)

            return guarded
        if isinstance(node.right, t.Const) and isinstance(constant := node.right.value, int):
            return lambda v: function(left(v), constant)
        return lambda v: function(left(v), right(v))

    def _convert(self, node: t.Convert) -> Code:
        operand, word = self._expr(node.operand), node.type
        if not isinstance(word, Word):
            return operand
        mask = word.mask

        def fitted(v: Variables) -> Any:
            value = operand(v)
            if not 0 <= value <= mask:
                raise _does_not_fit(node.place, value, word)
            return value

        return fitted if node.must_fit else lambda v: operand(v) & mask

    def _body(self, statements: Sequence[t.Statement]) -> Code:
        codes = [self._statement(statement) for statement in statements]
        if len(codes) == 1:
            return codes[0]

        def run(v: Variables) -> Any:
            for code in codes:
                if (result := code(v)) is not None:
                    return result
            return None

        return run

    def _statement(self, node: t.Statement) -> Code:
        self._cost += 1
        match node:
            case t.Declare(variable=variable):
                value = self._expr(node.value)
                return lambda v: v.__setitem__(variable, value(v))
            case t.Assign():
                return self._assign(node)
            case t.Evaluate():
                effect = self._expr(node.expr)
                return lambda v: (effect(v), None)[1]
            case t.For():
                return self._for(node)
            case t.While():
                return self._while(node)
            case t.If():
                test = self._expr(node.condition)
                then, otherwise = self._body(node.then), self._body(node.otherwise)
                return lambda v: then(v) if test(v) else otherwise(v)
            case t.Section():
                return self._body(node.body)
            case t.Return():
                return self._expr(node.value)
            case t.Assert():
                holds = self._expr(node.condition)

                def check(v: Variables) -> None:
                    if not holds(v):
                        raise failed_assertion(node.place, node.message)

                return check
        raise AssertionError(node)

    def _assign(self, node: t.Assign) -> Code:
        pairs = zip(node.targets, node.values, strict=True)
        values = [self._kept(value) if target.indices else self._expr(value) for target, value in pairs]
        if len(values) == 1 and len(node.targets[0].indices) <= 1:
            return self._assign_one(node.targets[0], values[0])
        targets = [(target.variable, self._subscripts(target)) for target in node.targets]

        def assign(v: Variables) -> None:
            results = [value(v) for value in values]
            paths = [[index(v) for index in indices] for _, indices in targets]
            for (variable, _), path, result in zip(targets, paths, results, strict=True):
                holder: Any = self.state if variable.is_state else v
                key: Any = variable
                for position in path:
                    if type(holder[key]) is tuple:
                        holder[key] = list(holder[key])
                    holder, key = holder[key], position
                holder[key] = result

        return assign

    def _assign_one(self, target: t.Target, value: Code) -> Code:
        """The common cases, which the general form would make twice as slow."""
        variable, is_state = target.variable, target.variable.is_state
        if not target.indices:
            return lambda v: (self.state if is_state else v).__setitem__(variable, value(v))
        (index,) = self._subscripts(target)

        def store(v: Variables) -> None:
            result, position, holder = value(v), index(v), self.state if is_state else v
            if type(array := holder[variable]) is tuple:
                array = holder[variable] = list(array)
            array[position] = result

        return store

    def _subscripts(self, target: t.Target) -> list[Code]:
        kind, codes = target.variable.type, []
        for index in target.indices:
            assert isinstance(kind, Array)
            codes.append(self._subscript(index, kind))
            kind = kind.element
        return codes

    def _for(self, node: t.For) -> Code:
        start, count, index, step = self._expr(node.start), self._expr(node.count), node.index, node.step
        body, cost = self._costed(lambda: self._body(node.body))

        def loop(v: Variables) -> Any:
            first, trips = start(v), max(0, count(v))
            self.spend(cost * trips, node.place)
            for v[index] in range(first, first + trips * step, step):
                if (result := body(v)) is not None:
                    self.steps_left += cost * (trips - 1 - (v[index] - first) // step)
                    return result
            return None

        return loop

    def _while(self, node: t.While) -> Code:
        test, test_cost = self._costed(lambda: self._expr(node.condition))
        body, body_cost = self._costed(lambda: self._body(node.body))

        def loop(v: Variables) -> Any:
            while test(v):
                self.spend(test_cost + body_cost + 4, node.place)
                if (result := body(v)) is not None:
                    return result
            return None

        return loop


def _is_below(index: t.Expr, length: int) -> bool:
    """Plain to see, without trusting the checker."""
    if isinstance(index, t.Binary) and index.op == "mod" and isinstance(index.right, t.Const):
        return isinstance(index.right.value, int) and 0 < index.right.value <= length
    if isinstance(index, t.Const):
        return isinstance(index.value, int) and 0 <= index.value < length
    return isinstance(index.type, Word) and index.type.mask < length


def _has_few_inputs(function: t.Function) -> bool:
    """Whether its results are worth remembering, like those of a product in GF(2^8)."""
    kinds = [parameter.type for parameter in function.parameters]
    is_small = all(isinstance(kind, Word | Int) for kind in kinds) and element_count(function.result) <= 8
    return is_small and sum(k.bits for k in kinds if isinstance(k, Word)) <= 16 and not t.state_used(function)


def show(value: int) -> str:
    return f"a number of {value.bit_length()} bits" if value.bit_length() > 256 else str(value)


def out_of_range(place: Place, index: int, length: int) -> SpecError:
    cause = f"the index is {show(index)}, but the array has {length} element{'s' * (length != 1)}"
    return error(place, cause, f"keep it in 0..{length}, which ends at {length - 1}")


def _does_not_fit(place: Place, value: int, word: Word) -> SpecError:
    fix = f"use a wider word; if only the low {word.bits} bits are meant, write `{word}({place.text})`"
    return error(place, f"{show(value)} does not fit in {word}", fix)


def failed_assertion(place: Place, message: str) -> SpecError:
    return error(place, message or "this assertion does not hold", "change the params, or the assertion")
