"""Which values depend on which, over all paths, and the places where a secret one would show."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence, Set
from typing import NamedTuple

from roundsmith.compiler.ir.core import Origin
from roundsmith.compiler.ir.layout import Layout
from roundsmith.compiler.ir.regions import COUNTER, USED
from roundsmith.compiler.leaks.findings import Kind, Leak
from roundsmith.dsl.types import Array

Node = int
PUBLIC, SECRET = 0, 1


class _Exposure(NamedTuple):
    node: Node
    kind: Kind
    function: str
    operation: str
    region: str
    origin: Origin
    offset: int | None


class Flow:
    """Memory has one node a region, which is secret if any function can store a secret there."""

    def __init__(self, layout: Layout, tables: Iterable[str], secret_state: Set[str] = frozenset()) -> None:
        self._dependents: list[list[Node]] = [[], []]
        self._named: dict[Hashable, Node] = {}
        self._exposures: list[_Exposure] = []
        self._callees: dict[str, set[str]] = defaultdict(set)
        self._regions = dict.fromkeys((*tables, COUNTER, USED), PUBLIC)
        for slots in layout.variants:
            for name, slot in slots.items():
                # The compiler's own arrays buffer the message, and kernels write them under other names.
                is_secret = name in secret_state or (name[0] == "." and isinstance(slot.type, Array))
                self._regions[name] = SECRET if is_secret else self.named(name)

    def new(self) -> Node:
        self._dependents.append([])
        return len(self._dependents) - 1

    def named(self, *key: Hashable) -> Node:
        if key not in self._named:
            self._named[key] = self.new()
        return self._named[key]

    def link(self, source: Node, dependent: Node) -> None:
        if source != PUBLIC and dependent > SECRET:
            self._dependents[source].append(dependent)

    def join(self, sources: Iterable[Node]) -> Node:
        distinct = set(sources)
        if SECRET in distinct:
            return SECRET
        distinct.discard(PUBLIC)
        if len(distinct) < 2:
            return distinct.pop() if distinct else PUBLIC
        joined = self.new()
        for source in distinct:
            self._dependents[source].append(joined)
        return joined

    def memory(self, function: str, region: str) -> Node:
        """What is neither a table, nor in `eKey`, nor on the stack, nor CTR's counter, is a key or data."""
        return self.named(function, region) if region[:1] == "$" else self._regions.get(region, SECRET)

    def call(self, caller: str, callee: str) -> None:
        self._callees[caller].add(callee)

    def expose(
        self,
        node: Node,
        kind: Kind,
        function: str,
        operation: str,
        region: str,
        origin: Origin,
        offset: int | None = None,
    ) -> None:
        if node != PUBLIC:
            self._exposures.append(_Exposure(node, kind, function, operation, region, origin, offset))

    def secret_regions(self) -> frozenset[str]:
        secret = self.secret_nodes()
        return frozenset(name for name, node in self._regions.items() if node in secret)

    def leaks(self, exports: Sequence[str]) -> tuple[Leak, ...]:
        reached_from: dict[str, tuple[str, ...]] = defaultdict(tuple)
        for export in exports:
            for function in self._reach(export):
                reached_from[function] += (export,)
        secret = self.secret_nodes()
        found = ((e, reached_from[e.function]) for e in self._exposures if e.node in secret)
        return tuple(
            Leak(e.kind, e.function, by, e.operation, e.region, e.origin, e.offset) for e, by in found if by
        )

    def _reach(self, function: str) -> set[str]:
        reached = [function]
        for caller in reached:
            reached += self._callees[caller].difference(reached)
        return set(reached)

    def secret_nodes(self) -> set[Node]:
        secret, pending = {SECRET}, [SECRET]
        while pending:
            for dependent in self._dependents[pending.pop()]:
                if dependent not in secret:
                    secret.add(dependent)
                    pending.append(dependent)
        return secret
