"""Which instructions of finished code may change places."""

from collections import defaultdict
from collections.abc import Sequence

from roundsmith.compiler.ir.regions import DATA
from roundsmith.compiler.x86.isa.effects import EffectsTable
from roundsmith.compiler.x86.isa.instructions import Instruction, Mem, Reg
from roundsmith.compiler.x86.isa.registers import ESP, REGISTER_COUNT, V0, registers_in

_COMMUTING = {"add": "add", "sub": "add", "xor": "xor", "pxor": "pxor", "paddd": "paddd"}


def dependences(code: Sequence[Instruction], effects: EffectsTable) -> list[set[int]]:
    """For each instruction, those that must come before it. The flags at the end decide the jump back."""
    before: list[set[int]] = [set() for _ in code]
    _registers(code, effects, before)
    _memory(code, effects, before)
    _flags(code, effects, before)
    return before


def _registers(code: Sequence[Instruction], effects: EffectsTable, before: list[set[int]]) -> None:
    """Neighbouring terms of one sum wait for the same things, but not for each other."""
    writers: list[list[int]] = [[] for _ in range(REGISTER_COUNT)]
    readers: list[list[int]] = [[] for _ in range(REGISTER_COUNT)]
    sums: dict[int, tuple[object, set[int]]] = {}
    for position, instruction in enumerate(code):
        effect, place = effects.of(instruction), instruction.memory
        kind = _kind_of_sum(instruction)
        is_term = (
            kind is not None
            and effect.writes.bit_count() == 1
            and not effect.writes & effect.addresses
            and instruction.operands[0] not in (instruction.operands[1], place)
            and not _carries(code, position)
        )
        for number in registers_in((effect.reads | effect.addresses) & ~effect.writes):
            before[position].update(writers[number])
            readers[number].append(position)
            sums.pop(number, None)
        for number in registers_in(effect.writes):
            if is_term and sums.get(number, (None,))[0] == kind:
                before[position] |= sums[number][1]
                writers[number].append(position)
                continue
            earlier = {*writers[number], *readers[number]}
            before[position] |= earlier
            writers[number], readers[number] = [position], []
            sums.pop(number, None)
            if is_term:
                sums[number] = kind, earlier


def _kind_of_sum(instruction: Instruction) -> tuple[str, int] | None:
    """Sums of two widths do not commute. Those of vectors do, but the checker could not confirm it."""
    target = instruction.operands[0]
    is_sum = instruction.mnemonic in _COMMUTING and isinstance(target, Reg) and target.number < V0
    return (_COMMUTING[instruction.mnemonic], target.size) if is_sum and isinstance(target, Reg) else None


def _carries(code: Sequence[Instruction], position: int) -> bool:
    return position + 1 == len(code) or code[position + 1].mnemonic in ("adc", "sbb")


def _memory(code: Sequence[Instruction], effects: EffectsTable, before: list[set[int]]) -> None:
    earlier: dict[str, list[tuple[int, Mem, bool]]] = defaultdict(list)
    written = {place.region for i in code if (place := i.memory) and effects.of(i).stores}
    for position, instruction in enumerate(code):
        place, stores = instruction.memory, effects.of(instruction).stores
        if place and place.region in written and instruction.mnemonic != "lea":
            for other, there, other_stores in earlier[place.region]:
                if (stores or other_stores) and _may_overlap(place, there):
                    before[position].add(other)
            earlier[place.region].append((position, place, stores))


def _may_overlap(a: Mem, b: Mem) -> bool:
    is_comparable = a.index is None and b.index is None and (a.base == b.base == ESP or a.region == DATA)
    return not is_comparable or (a.offset < b.offset + b.size and b.offset < a.offset + a.size)


def _flags(code: Sequence[Instruction], effects: EffectsTable, before: list[set[int]]) -> None:
    """Whatever else writes the flags stays on its side of a writer and its reader."""
    writers = [position for position, instruction in enumerate(code) if effects.of(instruction).writes_flags]
    readers = [position for position, instruction in enumerate(code) if effects.of(instruction).reads_flags]
    previous = -1
    for reader, following in zip([*readers, len(code)], [*readers[1:], len(code), len(code)], strict=False):
        if not (setters := [writer for writer in writers if previous <= writer < reader]):
            continue
        before[setters[-1]].update(setters[:-1])
        if reader < len(code):
            before[reader].add(setters[-1])
            for writer in writers:
                if reader < writer < following:
                    before[writer].add(reader)
        previous = reader


def reordered(
    code: Sequence[Instruction], order: Sequence[int], effects: EffectsTable
) -> list[Instruction] | None:
    """None unless `order` is an order of `code` that computes the same."""
    if sorted(order) != list(range(len(code))):
        return None
    places = {position: place for place, position in enumerate(order)}
    needs = enumerate(dependences(code, effects))
    is_valid = all(places[other] < places[position] for position, others in needs for other in others)
    return [code[position] for position in order] if is_valid else None
