"""Orders gates for a machine with few registers, whose instructions overwrite an operand."""

from roundsmith.compiler.circuits.circuit import INPUTS, ONES, WIDTH, Signal
from roundsmith.compiler.circuits.gates import Numbers, parts
from roundsmith.compiler.jit import called_from_compiled, called_from_python

REGISTERS = 6


@called_from_compiled
def _bit(signal: Signal, gates: Numbers) -> int:
    """In a set of values: the inputs, and then the gates. A constant is none."""
    for position in range(WIDTH + len(gates)):
        if signal == (INPUTS[position] if position < WIDTH else gates[position - WIDTH] & ONES):
            return 1 << position
    return 0


@called_from_compiled
def _size(values: int) -> int:
    size = 0
    while values:
        size, values = size + 1, values & values - 1
    return size


@called_from_python
def ordered(gates: Numbers, outputs: Numbers, breadth: int) -> tuple[int, int, Numbers]:
    """The moves, the most live values and the gates in order, by a beam search from the last gate back.

    A gate whose operands both live on takes a move, and one more if that is a register too many.
    """
    operands = [_bit(parts(gate)[2], gates) | _bit(parts(gate)[3], gates) for gate in gates]
    at_end, users = 0, [0] * len(gates)
    for output in outputs:
        at_end |= _bit(output, gates)
    for n in range(len(gates)):
        for user in range(len(gates)):
            users[n] |= (operands[user] >> WIDTH + n & 1) << user
    # Each has its moves, its most live, the gates unplaced, the values live, and its gate and parent.
    paths, start = [(0, _size(at_end), (1 << len(gates)) - 1, at_end, 0, 0, 0)], 0
    for _ in gates:
        longer = paths[:0]
        for parent in range(start, len(paths)):
            moves, most, unplaced, live = paths[parent][:4]
            for n in range(len(gates)):
                if unplaced >> n & 1 and not unplaced & users[n]:
                    cost = moves + (0 if operands[n] & ~live else 1 + (_size(live) > REGISTERS))
                    before, rest = live ^ 1 << WIDTH + n | operands[n], unplaced ^ 1 << n
                    longer.append((cost, max(most, _size(before)), rest, before, gates[n] & ONES, n, parent))
        start = len(paths)
        while longer and len(paths) < start + breadth:
            paths.append(min(longer))
            longer = [path for path in longer if path[2] != paths[-1][2]]
    order, path = gates.copy(), paths[start]
    for position in range(len(gates)):
        order[position], path = gates[path[5]], paths[path[6]]
    return paths[start][0], paths[start][1], order
