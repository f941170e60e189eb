"""Follows secrets through legal IR, for the outputs that another compiler turns into instructions."""

from collections.abc import Set

from roundsmith.compiler.ir.core import NOWHERE, READS, Block, Function, Module, Op
from roundsmith.compiler.ir.layout import Layout
from roundsmith.compiler.leaks.findings import Kind, Leak
from roundsmith.compiler.leaks.flow import PUBLIC, SECRET, Flow, Node
from roundsmith.compiler.leaks.timing import DIVISIONS, SHIFTS, shift_counts_leak
from roundsmith.compiler.machines import Machine


def leaks_in_ir(module: Module, layout: Layout, machine: Machine, secret_state: Set[str]) -> tuple[Leak, ...]:
    exports = [name for name, function in module.functions.items() if function.is_exported]
    leaks = _followed(module, layout, secret_state, shift_counts_leak(machine))[0].leaks(exports)
    return tuple(leak for leak in leaks if machine.loads_leak or leak.kind != Kind.ADDRESS)


def secret_state(module: Module, layout: Layout) -> Set[str]:
    """The regions of `eKey` that can hold a secret. No helper may write there yet."""
    return _followed(module, layout, frozenset())[0].secret_regions()


def secret_values(module: Module, layout: Layout, secret_state: Set[str]) -> Set[Op]:
    flow, nodes = _followed(module, layout, secret_state)
    secret = flow.secret_nodes()
    return {op for op, node in nodes.items() if node in secret}


def _followed(
    module: Module, layout: Layout, secret_state: Set[str], counts_leak: bool = False
) -> tuple[Flow, dict[Op, Node]]:
    flow, nodes = Flow(layout, module.tables, secret_state), dict[Op, Node]()
    for name, function in module.functions.items():
        (follower := _Follower(flow, name, counts_leak)).function(function)
        nodes |= follower.nodes
    return flow, nodes


class _Follower:
    def __init__(self, flow: Flow, name: str, counts_leak: bool) -> None:
        self.flow, self.name, self.counts_leak = flow, name, counts_leak
        self.origin = NOWHERE
        """Of the latest operation that has a line."""
        self.nodes: dict[Op, Node] = {}
        self.results: dict[Op, list[Node]] = {}

    def function(self, function: Function) -> None:
        for position, parameter in enumerate(function.body.parameters):
            self.nodes[parameter] = self.flow.named(self.name, "argument", position)
        for node in self._block(function.body):
            self.flow.link(node, self.flow.named(self.name, "result"))

    def _block(self, block: Block) -> list[Node]:
        for op in block.ops:
            self.origin = op.origin if op.origin.place else self.origin
            self.nodes[op] = self._follow(op, [self.nodes.get(arg, PUBLIC) for arg in op.args])
        return [self.nodes.get(result, PUBLIC) for result in block.results]

    def _follow(self, op: Op, args: list[Node]) -> Node:
        flow = self.flow
        if op.opcode in READS or op.opcode == "store":
            return self._access(op, args)
        if op.opcode == "result" and op.args[0].blocks:
            return self.results[op.args[0]][int(op.attr[0])]
        if op.opcode == "call":
            flow.call(self.name, op.attr[0])
            for position, node in enumerate(args):
                flow.link(node, flow.named(op.attr[0], "argument", position))
            self._let_escape(op.args)
            return flow.named(op.attr[0], "result")
        if op.opcode == "if":
            self._expose(args[0], Kind.BRANCH, op, op.args[0])
            self.results[op] = list(map(flow.join, zip(*map(self._block, op.blocks), strict=True)))
        elif op.opcode == "loop":
            self._loop(op, args)
        elif op.opcode in DIVISIONS:
            self._expose(flow.join(args), Kind.VARIABLE_TIME, op, op)
        elif op.opcode in SHIFTS and self.counts_leak:
            self._expose(args[1], Kind.VARIABLE_TIME, op, op)
        return flow.join(args)

    def _access(self, op: Op, args: list[Node]) -> Node:
        memory = self.flow.memory(self.name, op.access.region)
        address = self.flow.join(args[:-1] if op.opcode == "store" else args)
        self.flow.expose(address, Kind.ADDRESS, self.name, op.opcode, op.access.region, self.origin)
        if op.opcode == "store":
            self.flow.link(self.flow.join(args), memory)
        return self.flow.join((memory, address))

    def _loop(self, op: Op, args: list[Node]) -> None:
        body = op.blocks[0]
        self.nodes |= {parameter: self.flow.new() for parameter in body.parameters}
        again, *self.results[op] = self._block(body)
        for parameter, first, following in zip(body.parameters, args, self.results[op], strict=True):
            self.flow.link(self.flow.join((first, following)), self.nodes[parameter])
        self._expose(again, Kind.BRANCH, op, body.results[0])

    def _let_escape(self, pointers: tuple[Op, ...]) -> None:
        """A callee may write anything to an array that it is given."""
        for pointer in pointers:
            if pointer.opcode == "address":
                self.flow.link(SECRET, self.flow.memory(self.name, pointer.attr[0]))
            elif pointer.opcode in ("advance", "select"):
                self._let_escape(pointer.args)

    def _expose(self, node: Node, kind: Kind, op: Op, cause: Op) -> None:
        origin = cause.origin if cause.origin.place else self.origin
        self.flow.expose(node, kind, self.name, op.opcode, "", origin)
