"""Which µops share an issue slot: pairs within an instruction, and a jump with what sets its flags."""

from iced_x86 import Instruction, OpKind, RflagsBits

from roundsmith.compiler.machines import Role, Timing
from roundsmith.compiler.machines.forms import IMMEDIATES, mnemonic_of

# Jumps on equality or signed order, on unsigned order, and on the sign, parity or overflow alone.
_SIGNED, _UNSIGNED, _OTHER = 1, 2, 4
_FUSES_WITH = {
    **dict.fromkeys(("test", "and"), _SIGNED | _UNSIGNED | _OTHER),
    **dict.fromkeys(("cmp", "add", "sub"), _SIGNED | _UNSIGNED),
    **dict.fromkeys(("inc", "dec"), _SIGNED),
}
_STORE = {Role.STORE_ADDRESS, Role.STORE_DATA}
_MOST_PLACES = 31


def fused_uops(timing: Timing) -> int:
    """A bit for each µop that shares the slot of the one before. Stores fuse first, and then a load."""
    roles = [uop.role for uop in timing.uops[:_MOST_PLACES]]
    places = range(1, len(roles))
    candidates = [place for place in places if {roles[place - 1], roles[place]} == _STORE]
    candidates += [place for place in places if roles[place - 1 : place + 1] == [Role.LOAD, Role.COMPUTE]]
    return sum(1 << place for place in candidates[: len(timing.uops) - timing.slots])


def jump_classes(instruction: Instruction) -> int:
    """The class of a conditional jump, or the classes of jump that can fuse with another instruction."""
    if instruction.is_jcc_short_or_near:
        if instruction.rflags_read & RflagsBits.CF:
            return _UNSIGNED
        return _OTHER if instruction.rflags_read in (RflagsBits.SF, RflagsBits.PF, RflagsBits.OF) else _SIGNED
    mnemonic = mnemonic_of(instruction)
    kinds = [instruction.op_kind(operand) for operand in range(instruction.op_count)]
    if OpKind.MEMORY in kinds and (
        instruction.is_ip_rel_memory_operand
        or not IMMEDIATES.isdisjoint(kinds)
        or (kinds[0] == OpKind.MEMORY and mnemonic not in ("cmp", "test"))
    ):
        return 0
    return _FUSES_WITH.get(mnemonic, 0)
