"""Moves values between registers and the frame. Numba must be able to compile all of it.

A search can overrule each judgement through the operation's choice, and any choice gives correct code.
"""

from roundsmith.compiler.x86.allocate.problem import (
    CHOICE,
    EMITTED,
    FIRST_SLOT,
    FIRST_USER,
    FORM,
    FREE,
    IS_TOTAL,
    LOCKED,
    NONE,
    OVERWRITTEN,
    RANK,
    SUBJECT,
    TAKES_MMX,
    USER_COUNT,
    WANTS,
    Problem,
    State,
)
from roundsmith.compiler.x86.isa.forms import COPY, MEMORY, MOVES_A_FILE, PARK, RELOAD, RESULT, SPILL, UNPARK
from roundsmith.compiler.x86.isa.registers import ECX, GENERAL, MASKS, MMX, VECTOR, WITH_BYTES, WORKING

# A choice has two bits for each: which form, which victim, which kind of register, and where a victim goes.
FORM_CHOICE, VICTIM_CHOICE, REGISTER_CHOICE, PLACE_CHOICE = range(0, 8, 2)
_KINDS_OF_REGISTER = (0, WITH_BYTES & ~(1 << ECX), GENERAL & ~WITH_BYTES, 1 << ECX)
_FAR = 1 << 20
_SOON = 16
_USERS_LOOKED_AT = 12


def lowest(mask: int) -> int:
    return (mask & -mask).bit_length() - 1


def count_bits(mask: int) -> int:
    return mask.bit_count()


def file_of(p: Problem, places: int) -> int:
    """All the registers of the same kind as these."""
    return int(p.registers & (VECTOR if places & VECTOR else MASKS if places & MASKS else GENERAL))


def chosen(s: State, field: int) -> int:
    answer: int = s.now[CHOICE] >> field & 3
    return answer


def bind(s: State, register: int, value: int) -> None:
    s.held[register] = value
    s.where[value] |= 1 << register
    s.now[FREE] &= ~(1 << register)


def unbind(s: State, register: int) -> None:
    value = s.held[register]
    if value != NONE:
        s.held[register] = NONE
        s.where[value] &= ~(1 << register)
        s.now[FREE] |= 1 << register


def leave_slot(s: State, value: int) -> None:
    if s.where[value] & MEMORY:
        s.tenant[s.slot[value]] = NONE
        s.where[value] &= ~MEMORY


def enter_slot(s: State, value: int, slot: int) -> None:
    leave_slot(s, value)
    s.tenant[slot], s.slot[value] = value, slot
    s.where[value] |= MEMORY


def release(s: State, value: int) -> None:
    leave_slot(s, value)
    while s.where[value]:
        unbind(s, lowest(s.where[value]))


def pick(p: Problem, available: int, wants: int) -> int:
    if available & wants:
        available &= wants
    for register in p.preference:
        if available >> register & 1:
            return int(register)
    return lowest(available)


def is_input(s: State, value: int) -> bool:
    inputs = s.inputs
    return bool(inputs[0] == value or inputs[1] == value or inputs[2] == value or inputs[3] == value)


def next_use(p: Problem, s: State, value: int) -> int:
    """How soon, after this operation, the value must be in a working register."""
    soonest = _FAR
    for subject in (value + 0, s.stands_for[value] + 0):
        if subject == NONE:
            continue
        row = p.values[subject]
        latest, stays_in_mmx = 0, row[IS_TOTAL] and s.now[FREE] & MMX != 0
        # Users are in source order, so those still to come are near the end.
        skipped = 0 if row[IS_TOTAL] else max(0, row[USER_COUNT] - s.uses[subject] - _USERS_LOOKED_AT)
        earliest = _FAR
        for position in range(skipped, min(row[USER_COUNT], skipped + 2 * _USERS_LOOKED_AT)):
            user = p.users[row[FIRST_USER] + position]
            if not s.done[user]:
                earliest, latest = min(earliest, p.rank[user]), max(latest, p.rank[user])
                stays_in_mmx = stays_in_mmx and p.operations[user][TAKES_MMX] != 0
        soonest = min(soonest, latest + 1 if stays_in_mmx and earliest < _FAR else earliest)
    return int(max(1, soonest - s.now[RANK]))


def _ease_of_evicting(p: Problem, s: State, register: int) -> int:
    value = s.held[register]
    elsewhere = s.where[value] & ~(1 << register | s.now[OVERWRITTEN])
    if is_input(s, value):
        return 0
    if elsewhere & WORKING:
        return int(16 * _FAR - (p.values[value][WANTS] >> register & 1))
    return next_use(p, s, value) * (8 if elsewhere else 4)


def best_victim(p: Problem, s: State, candidates: int) -> int:
    best, best_ease = NONE, -1
    while candidates:
        register = lowest(candidates)
        candidates &= candidates - 1
        ease = _ease_of_evicting(p, s, register)
        if ease > best_ease:
            best, best_ease = register, ease
    return best


def _emit_move(s: State, form: int, target: int, source: int, value: int) -> None:
    row, moved = s.out[s.now[EMITTED]], 1 << min(target, source)
    form += MOVES_A_FILE * (1 if moved & VECTOR else 2 if moved & MASKS else 0)
    row[FORM], row[RESULT], row[0], row[SUBJECT] = form, target, source, value
    s.now[EMITTED] += 1


def copy_into(p: Problem, s: State, register: int, value: int) -> None:
    where = s.where[value]
    if where & WORKING:
        _emit_move(s, COPY, register, pick(p, where & WORKING, 0), value)
    elif where & MMX:
        _emit_move(s, UNPARK, register, lowest(where & MMX), value)
    else:
        _emit_move(s, RELOAD, register, FIRST_SLOT + s.slot[value], value)
    bind(s, register, value)


def put_away(p: Problem, s: State, register: int) -> None:
    value, free_mmx = s.held[register], s.now[FREE] & MMX & ~s.now[LOCKED]
    likes_mmx = p.park_in_mmx or p.values[value][IS_TOTAL] != 0
    # One MMX register stays free, for the terms of a sum.
    if (
        count_bits(free_mmx) > 1
        and GENERAL >> register & 1
        and likes_mmx != (chosen(s, PLACE_CHOICE) & 1 != 0)
    ):
        _emit_move(s, PARK, lowest(free_mmx), register, value)
        bind(s, lowest(free_mmx), value)
        return
    slot = p.first_spill
    while s.tenant[slot] != NONE:
        slot += 1
    _emit_move(s, SPILL, FIRST_SLOT + slot, register, value)
    enter_slot(s, value, slot)


def evict(p: Problem, s: State, register: int) -> None:
    """Empties a register, and keeps its value somewhere."""
    value = s.held[register]
    elsewhere = s.where[value] & ~(1 << register | s.now[OVERWRITTEN])
    spare = s.now[FREE] & file_of(p, 1 << register) & ~s.now[LOCKED]
    if not elsewhere & WORKING:
        is_needed_soon = is_input(s, value) or next_use(p, s, value) < _SOON
        if spare and is_needed_soon != (chosen(s, PLACE_CHOICE) & 2 != 0):
            copy_into(p, s, pick(p, spare, p.values[value][WANTS]), value)
        elif not elsewhere:
            put_away(p, s, register)
    unbind(s, register)


def fresh(p: Problem, s: State, allowed: int, wants: int, reusable: int) -> int:
    """Locks a register whose content is not needed. The `reusable` ones are read before it is written."""
    available = (s.now[FREE] & ~s.now[LOCKED] | reusable) & allowed
    taken = allowed & ~s.now[LOCKED] & ~available
    insists = chosen(s, REGISTER_CHOICE) != 0
    if insists:
        wants = _KINDS_OF_REGISTER[chosen(s, REGISTER_CHOICE)]
    if not available or (wants & taken and not wants & available):
        candidates = wants & taken if available or (insists and wants & taken) else taken
        victim = best_victim(p, s, candidates)
        if (
            _ease_of_evicting(p, s, victim) < 8 * _FAR + 1
            and available
            and not (insists and chosen(s, VICTIM_CHOICE))
        ):
            victim = NONE
        for _ in range(chosen(s, VICTIM_CHOICE) - (available != 0) if victim != NONE else 0):
            if candidates & (candidates - 1):
                candidates &= ~(1 << victim)
                victim = best_victim(p, s, candidates)
        if victim != NONE:
            evict(p, s, victim)
            available = 1 << victim
    register = pick(p, available, wants)
    s.now[LOCKED] |= 1 << register
    return register


def read(p: Problem, s: State, value: int, allowed: int, avoided: int) -> int:
    """Locks a register that holds the value."""
    found = s.where[value] & allowed & ~avoided
    if found:
        register = pick(p, found, s.now[LOCKED])
        s.now[LOCKED] |= 1 << register
        return register
    register = fresh(p, s, allowed, p.values[value][WANTS], 0)
    copy_into(p, s, register, value)
    parked = s.where[value] & MMX & ~s.now[LOCKED]
    if parked and count_bits(s.now[FREE] & MMX) < 3:
        unbind(s, lowest(parked))
    return register


def take(p: Problem, s: State, value: int, allowed: int, wants: int, avoided: int, is_needed: bool) -> int:
    """Locks a register with the value, to overwrite. If the value `is_needed`, another place keeps it."""
    here = s.where[value] & allowed & ~avoided
    if not here:
        register = fresh(p, s, allowed, wants, 0)
        copy_into(p, s, register, value)
    else:
        register = pick(p, here, wants if wants & here else ~p.values[value][WANTS])
    s.now[LOCKED] |= 1 << register
    others = s.where[value] & ~(1 << register | s.now[OVERWRITTEN])
    if is_needed and here and not others & WORKING:
        distance, crowd = next_use(p, s, value) * (8 if others else 4), file_of(p, here) & ~s.now[LOCKED]
        if s.now[FREE] & crowd:
            keeps_copy = not others or distance < 8 * _SOON
        else:
            keeps_copy = crowd != 0 and _ease_of_evicting(p, s, best_victim(p, s, crowd)) > distance
        if crowd and keeps_copy != (chosen(s, PLACE_CHOICE) & 2 != 0):
            register = _split(p, s, register, allowed, wants)
        elif not others:
            put_away(p, s, register)
    s.now[OVERWRITTEN] |= 1 << register
    return register


def _split(p: Problem, s: State, register: int, allowed: int, wants: int) -> int:
    """Copies a value that is still needed, and gives whichever of the two registers suits the result."""
    value = s.held[register]
    own_wants = p.values[value][WANTS]
    result_stays = (wants >> register & 1) > (own_wants >> register & 1) or not allowed & ~s.now[LOCKED]
    file = file_of(p, allowed)
    twin = fresh(p, s, file if result_stays else allowed, own_wants if result_stays else wants, 0)
    copy_into(p, s, twin, value)
    if result_stays:
        s.now[LOCKED] &= ~(1 << twin)
    return register if result_stays else twin
