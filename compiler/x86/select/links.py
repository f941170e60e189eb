"""Finishes a graph: links its operations, numbers them in source order, and notes what values want."""

from roundsmith.compiler.x86.isa.registers import EDX, WORKING
from roundsmith.compiler.x86.select.graph import Graph, Operation, Value


def link(graph: Graph, last: Operation | None) -> Graph:
    """`last` sets the flags for the jump that ends the run."""
    operations = graph.operations
    for operation in operations:
        for result in operation.results:
            result.makers.append(operation)
        for value in dict.fromkeys([*operation.inputs.values(), *filter(None, [operation.total])]):
            value.users.append(operation)
    tenants = {value.home: value for value in graph.values if value.home}
    for operation in operations:
        if operation.fills in tenants:
            # A slot is refilled after its old value's last use. The allocator sees to slots that swap.
            users = tenants[operation.fills].users
            operation.after += [user for user in users if not user.fills and user is not last]
        makers = (maker for value in operation.inputs.values() for maker in value.makers)
        others = (other for other in operations if other is not last) if operation is last else ()
        operation.after = list(dict.fromkeys([*operation.after, *makers, *others]))
        for other in operation.after:
            other.successors.append(operation)
    for operation in operations:
        has_last = last in operation.successors and operation.feeds is not last
        is_alone = len(operation.successors) - (has_last) == 1
        if operation.feeds and not is_alone:
            operation.feeds = None
    for operation in operations:
        if operation.feeds and operation.feeds.feeds:
            operation.feeds = None
    graph.operations = _in_source_order(operations)
    for number, operation in enumerate(graph.operations):
        operation.number = number
    for value in graph.values:
        value.users.sort(key=lambda user: user.number)
    _note_wants(graph)
    return graph


def _in_source_order(operations: list[Operation]) -> list[Operation]:
    """By position, but with whatever an operation waits for just before it, if it is not earlier already."""
    ordered: dict[Operation, None] = {}
    opened: set[Value] = set()

    def place(operation: Operation) -> None:
        if operation in ordered:
            return
        if operation.total and operation.total not in opened and not operation.opens_well:
            openers = (term for term in operation.total.users if term.opens_well)
            place(min(openers, key=lambda term: term.position))
        unplaced = (other for other in operation.after if other not in ordered)
        for other in sorted(unplaced, key=lambda o: (bool(o.feeds), o.position)):
            place(other)
        ordered[operation] = None
        opened.update(filter(None, [operation.total]))

    for operation in sorted(operations, key=lambda operation: operation.position):
        if not operation.feeds:
            place(operation)
    return list(ordered)


def _note_wants(graph: Graph) -> None:
    """A value wants what its users need, or else what is wanted of the result that overwrites it."""
    for register, value in graph.exit.items():
        value.wants = 1 << register
    for operation in reversed(graph.operations):
        form, total = operation.forms[0], operation.total
        inherited = operation.results[0].wants if operation.results else 0
        for position, value in operation.inputs.items():
            needed = form.needs.get(position, WORKING) & WORKING & graph.registers
            if operation.mnemonic == "mulx":
                # The next product needs the same register, so nothing should be kept there.
                value.wants = WORKING & ~(1 << EDX)
            elif needed.bit_count() <= 4:
                value.wants = value.wants & needed or needed
            elif (
                not value.wants
                and value.users[-1] is operation
                and (position in form.ties or operation.can_be_total)
            ):
                inherits = not total or len(total.users) == 2 or inherited.bit_count() > 1
                value.wants = inherited & needed if inherits else 0
        if total:
            total.wants = inherited
