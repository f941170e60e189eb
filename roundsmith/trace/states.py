"""Runs a spec on the interpreter, and notes its variables after each section, trip or statement."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from roundsmith.dsl import tree as t
from roundsmith.dsl.diagnostics import Place
from roundsmith.dsl.evaluator import Code, Evaluator, Variables, frozen
from roundsmith.dsl.interpreter import Interpreter
from roundsmith.dsl.types import Array

SETUP = ("schedule", "start", "begin")


@dataclass(frozen=True)
class Step:
    label: str
    """A section's name, a loop's index with its value, or nothing for one statement."""
    place: Place
    values: Variables


@dataclass
class Run:
    """One run of an entry point."""

    entry: str
    steps: list[Step] = field(default_factory=list)
    before: Variables = field(default_factory=dict)
    """The state that it started from."""
    state: Variables = field(default_factory=dict)
    """The state that it changed."""
    output: bytes = b""


@dataclass(frozen=True)
class _Mark:
    """Not of the language: the evaluator takes a step's values when it gets here."""

    label: str
    variables: tuple[t.Variable, ...]
    index: t.Variable | None = None


class Watcher(Interpreter):
    """An interpreter that keeps `runs`. Setup gets steps only with `in_setup`, since it can be long."""

    def __init__(self, program: t.Program, by_statement: bool = False, in_setup: bool = False) -> None:
        super().__init__(program)
        self.runs: list[Run] = []
        self._by_statement, self._in_setup = by_statement, in_setup

    def _run(self, entry: t.Entry | None, *inputs: bytes | int) -> bytes:
        if entry is None:
            return b""
        state = self._evaluator.state
        run = Run(entry.function.name, before={v: frozen(value) for v, value in state.items()})
        is_watched = self._in_setup or run.entry not in SETUP
        marks = _marks(entry.function, self._by_statement) if is_watched else {}
        self._evaluator = _MarkingEvaluator(marks, run.steps)
        self._evaluator.state = state
        run.output = super()._run(entry, *inputs)
        written = _written(entry.function)
        run.state = {v: frozen(value) for v, value in state.items() if v in written}
        self.runs.append(run)
        return run.output


class _MarkingEvaluator(Evaluator):
    def __init__(self, marks: dict[t.Statement, _Mark], steps: list[Step]) -> None:
        super().__init__()
        self._marks, self._steps = marks, steps
        self._trips = {node.body: node for node in marks if isinstance(node, t.For) and node.body}

    def call(self, function: t.Function, arguments: Sequence[t.Constant]) -> Any:
        result = super().call(function, arguments)
        # A remembered result would hide the steps of the next call.
        if function in self._results and any(node in self._marks for node in t.reachable(function)):
            del self._results[function]
        return result

    def _statement(self, node: t.Statement) -> Code:
        code = super()._statement(node)
        return self._marked(code, node) if node in self._marks and not isinstance(node, t.For) else code

    def _body(self, statements: Sequence[t.Statement]) -> Code:
        code, loop = super()._body(statements), self._trips.get(tuple(statements))
        return self._marked(code, loop) if loop else code

    def _marked(self, code: Code, node: t.Statement) -> Code:
        mark = self._marks[node]

        def run(v: Variables) -> Any:
            result, known = code(v), v | self.state
            values = {variable: frozen(known[variable]) for variable in mark.variables if variable in known}
            if result is not None and isinstance(last := _last_return(node), t.Return):
                values[t.Variable("return", last.value.type)] = result
            label = f"{mark.label} = {v[mark.index]}" if mark.index else mark.label
            self._steps.append(Step(label, node.place, values))
            return result

        return run


def _last_return(node: t.Statement) -> t.Node | None:
    return next((part for part in t.walk([node]) if isinstance(part, t.Return)), None)


def _marks(entry: t.Function, by_statement: bool) -> dict[t.Statement, _Mark]:
    """Sections, or failing those the outermost loops, or failing those every statement."""
    called = (node.function for node in t.reachable(entry) if isinstance(node, t.Call))
    functions = [f for f in dict.fromkeys([entry, *called]) if not f.place.source.is_library]
    scopes = {f: list(_scopes(f.body, f.parameters, depth=0)) for f in functions}
    marks: dict[t.Statement, _Mark] = {}
    if not by_statement:
        for function in functions:
            sections = ((n, visible) for n, visible, _ in scopes[function] if isinstance(n, t.Section))
            marks |= {node: _Mark(node.name, _shown(function, visible, node)) for node, visible in sections}
        for function in functions:
            marks = marks or {
                node: _Mark(node.index.name.strip("_") or "trip", _shown(function, visible, node), node.index)
                for node, visible, depth in scopes[function]
                if isinstance(node, t.For) and not depth and node.place.text.startswith("for")
            }
    return marks or {
        node: _Mark("", variables)
        for function in functions
        for node, _, _ in scopes[function]
        if (variables := _set_by(node)) or (by_statement and isinstance(node, t.Return))
    }


def _scopes(
    statements: Sequence[t.Statement], outer: Sequence[t.Variable], depth: int
) -> Iterator[tuple[t.Statement, tuple[t.Variable, ...], int]]:
    """Each statement, with the locals in scope after it and the number of loops around it."""
    visible = list(outer)
    for node in statements:
        if isinstance(node, t.For | t.While):
            yield from _scopes(node.body, visible, depth + 1)
        elif isinstance(node, t.If):
            yield from _scopes(node.then, visible, depth)
            yield from _scopes(node.otherwise, visible, depth)
        elif isinstance(node, t.Section):
            yield from _scopes(node.body, visible, depth)
        visible += _declared(node)
        yield node, tuple(visible), depth


def _declared(node: t.Statement) -> list[t.Variable]:
    if isinstance(node, t.Section):
        return [variable for inner in node.body for variable in _declared(inner)]
    return [node.variable] if isinstance(node, t.Declare) else []


def _shown(function: t.Function, visible: Sequence[t.Variable], node: t.Statement) -> tuple[t.Variable, ...]:
    """What it changes, and the function's other changing words. If it changes nothing, what it names.

    A loop also shows what its body declares, which hides any outer variable of the same name.
    """
    changing, here = _written(function), _written(replace(function, body=(node,)))
    variables = [v for v in here if v.is_state]
    variables += [v for v in visible if v in here or (v in changing and not isinstance(v.type, Array))]
    if not any(v.name for v in here if v.is_state or v in visible):
        variables += _declared(node)
    if isinstance(node, t.For):
        variables += [v for inner in node.body for v in _declared(inner) if v.name != node.index.name]
    return tuple({variable.name: variable for variable in variables if variable.name}.values())


def _written(function: t.Function) -> dict[t.Variable, None]:
    targets = [node.variable for node in t.reachable(function) if isinstance(node, t.Target)]
    return dict.fromkeys(reversed(targets))


def _set_by(node: t.Statement) -> tuple[t.Variable, ...]:
    variables = [target.variable for target in node.targets] if isinstance(node, t.Assign) else []
    variables += [node.variable] if isinstance(node, t.Declare) else []
    return tuple(variable for variable in dict.fromkeys(variables) if variable.name)
