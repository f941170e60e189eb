"""Does one operation: takes its cheapest form, and gets its operands where that form needs them.

A step leaves its moves, and then the form, in the state's `out`. Numba must be able to compile all of it.
"""

from roundsmith.compiler.x86.allocate.problem import (
    CAN_BE_TOTAL,
    CHOICE,
    COST,
    EMITTED,
    FILLS,
    FIRST_FORM,
    FIRST_SLOT,
    FORM,
    FORM_COUNT,
    FREE,
    LOCKED,
    NONE,
    OVERWRITTEN,
    RANK,
    SUBJECT,
    TIES,
    TOTAL,
    TURNS,
    WANTS,
    WRITES_EARLY,
    Ints,
    Problem,
    State,
)
from roundsmith.compiler.x86.allocate.registers import (
    FORM_CHOICE,
    bind,
    chosen,
    count_bits,
    enter_slot,
    file_of,
    fresh,
    leave_slot,
    lowest,
    read,
    release,
    take,
    unbind,
)
from roundsmith.compiler.x86.isa.forms import INPUTS, MEMORY, RESULT, RESULTS, UOP
from roundsmith.compiler.x86.isa.registers import GENERAL, MMX, WORKING

IMPOSSIBLE = 1 << 20
_EVICTION = 2 * UOP


def survey(p: Problem, s: State, number: int) -> int:
    """Notes an operation's inputs in the state. Gives a bit for each that it is the last use of."""
    operation, inputs = p.operations[number], s.inputs
    for position in range(INPUTS):
        inputs[position] = operation[position]
    if operation[TOTAL] != NONE:
        inputs[0] = s.total[operation[TOTAL]]
    dying = 0
    for position in range(INPUTS):
        value = inputs[position]
        if value != NONE:
            times = (inputs[0] == value) + (inputs[1] == value) + (inputs[2] == value) + (inputs[3] == value)
            dying |= (s.uses[value] == times) << position
    return dying


def only_stands_in(p: Problem, s: State, number: int) -> bool:
    operation = p.operations[number]
    return bool(operation[CAN_BE_TOTAL] and s.total[operation[TOTAL]] == NONE)


def cost_of(p: Problem, s: State, number: int, form_number: int, dying: int) -> int:
    """With the moves that it would take. An input that is not made yet counts as being in the right place."""
    operation, form = p.operations[number], p.forms[form_number]
    total = operation[TOTAL]
    if total != NONE and (s.total[total] == NONE) != (form[0] == 0):
        return IMPOSSIBLE
    cost, wanted, spent = form[COST], 0, 0
    wants = p.values[operation[RESULT]][WANTS] if operation[RESULT] != NONE else 0
    file = file_of(p, form[RESULT] if form[RESULT] else form[0])
    for position in range(INPUTS):
        need = form[position]
        if not need:
            continue
        where, is_last = s.where[s.inputs[position]], dying >> position & 1
        is_tied = position == form[TIES] or position == form[TIES + 1]
        if not need & WORKING:
            if not where & need or (is_tied and not is_last):
                return IMPOSSIBLE
            cost += UOP // 2 * (where & WORKING != 0)
        elif where and not where & need:
            cost += UOP + UOP * (count_bits(need) == 1 and not s.now[FREE] & need and not is_last)
            wanted += not (where & WORKING and is_last)
        elif is_tied and not is_last and count_bits(where & WORKING) == 1:
            cost, wanted = cost + UOP, wanted + 1
        elif is_tied and wants and where and not where & wants:
            cost += UOP // 2 + 1
        if is_last and not is_tied and need & file and not form[WRITES_EARLY]:
            spent |= where & file if where else 1 << 4
    available = s.now[FREE] & file
    for result in range(RESULTS):
        gives = form[RESULT + result]
        if gives & MMX and form[TIES + result] == NONE and count_bits(s.now[FREE] & MMX) < 2 - result:
            return IMPOSSIBLE
        if gives & file and form[TIES + result] == NONE:
            wanted, available = wanted + 1, available | spent
    if total != NONE and form[0] == 0 and form[RESULT] & GENERAL and s.terms_left[total] > 2:
        # A long sum needs a register for its next index as well.
        cost += (UOP + 2) * (count_bits(available) < 2 or (wants != 0 and not available & wants))
    return int(cost + _EVICTION * max(0, wanted - count_bits(available)))


def choose_form(p: Problem, s: State, number: int, skipped: int) -> int:
    """The cheapest form after `skipped` others, or the dearest that is possible; NONE if none is."""
    operation = p.operations[number]
    first, count, dying = operation[FIRST_FORM], operation[FORM_COUNT], survey(p, s, number)
    if count == 1 and operation[TOTAL] == NONE:
        return int(first)
    found, passed = NONE, 0
    for _ in range(skipped + 1):
        best, best_cost = NONE, IMPOSSIBLE
        for position in range(count):
            if not passed >> position & 1 and p.forms[first + position][COST] < best_cost:
                cost = cost_of(p, s, number, first + position, dying)
                if cost < best_cost:
                    best, best_cost = position, cost
        if best != NONE:
            found, passed = first + best, passed | 1 << best
    return int(found)


def step(p: Problem, s: State, number: int, choice: int) -> bool:
    """False, with nothing changed, for a term that cannot start its sum."""
    operation, now = p.operations[number], s.now
    total = operation[TOTAL]
    now[EMITTED], now[CHOICE], now[RANK] = 0, choice, p.rank[number]
    if only_stands_in(p, s, number):
        s.total[total], s.stands_for[operation[1]], s.done[number] = operation[1], total, 1
        s.terms_left[total] -= 1
        return True
    form_number = choose_form(p, s, number, chosen(s, FORM_CHOICE))
    if form_number == NONE:
        return False
    s.done[number] = 1
    for position in range(INPUTS):
        if p.forms[form_number][position]:
            s.uses[s.inputs[position]] -= 1
    places = s.places
    _place_operands(p, s, number, form_number, places)
    if operation[FILLS] != NONE:
        _vacate(p, s, operation[FILLS], file_of(p, p.forms[form_number][0]))
    row = s.out[now[EMITTED]]
    for position in range(INPUTS + RESULTS):
        row[position] = places[position]
    row[FORM], row[SUBJECT] = form_number, operation[RESULT]
    now[EMITTED] += 1
    _finish(p, s, number, form_number, places)
    return True


def _place_operands(p: Problem, s: State, number: int, form_number: int, places: Ints) -> None:
    operation, form = p.operations[number], p.forms[form_number]
    for position in range(INPUTS + RESULTS):
        places[position] = NONE
    for turn in range(INPUTS):
        position = form[TURNS + turn]
        if position == NONE:
            break
        result = 0 if position == form[TIES] else 1 if position == form[TIES + 1] else NONE
        overwritten_by = operation[RESULT + result] if result != NONE else NONE
        places[position] = _place_input(p, s, form, position, overwritten_by)
        if result != NONE:
            places[RESULT + result] = places[position]
    for result in range(RESULTS):
        if form[RESULT + result] and places[RESULT + result] == NONE:
            value = operation[RESULT + result]
            wants = p.values[value][WANTS] if value != NONE else 0
            places[RESULT + result] = _place_result(p, s, form[RESULT + result], wants, form[WRITES_EARLY])


def _place_input(p: Problem, s: State, form: Ints, position: int, overwritten_by: int) -> int:
    need, value, now, writes_early = form[position], s.inputs[position], s.now, form[WRITES_EARLY] != 0
    if need == MEMORY:
        return int(FIRST_SLOT + s.slot[value])
    if need == MMX:
        now[LOCKED] |= 1 << lowest(s.where[value] & MMX)
        return lowest(s.where[value] & MMX)
    if overwritten_by == NONE:
        return read(p, s, value, need, now[OVERWRITTEN] if writes_early else 0)
    is_needed = s.uses[value] > 0
    for other in range(INPUTS):
        is_read_later = other != position and s.inputs[other] == value and s.places[other] == NONE
        is_needed = is_needed or (writes_early and is_read_later)
    avoided = now[LOCKED] if writes_early else now[OVERWRITTEN]
    return take(p, s, value, need, p.values[overwritten_by][WANTS], avoided, is_needed)


def _place_result(p: Problem, s: State, allowed: int, wants: int, writes_early: int) -> int:
    now = s.now
    reusable, locked = 0, now[LOCKED] & WORKING & ~now[OVERWRITTEN]
    if count_bits(allowed) == 1 and locked & allowed and s.uses[s.held[lowest(allowed)]]:
        # An input is in the one register that the result can have, so a copy must outlive it.
        value = s.held[lowest(allowed)]
        return take(p, s, value, allowed, allowed, 0, True)
    while locked and not writes_early:
        register = lowest(locked)
        locked &= locked - 1
        if s.held[register] != NONE and not s.uses[s.held[register]]:
            reusable |= 1 << register
    register = fresh(p, s, allowed, wants, reusable)
    now[OVERWRITTEN] |= 1 << register
    return register


def _vacate(p: Problem, s: State, slot: int, file: int) -> None:
    """Rescues a value whose only copy is in a slot that is about to be overwritten."""
    value = s.tenant[slot]
    if value != NONE:
        if s.where[value] == MEMORY and s.uses[value]:
            read(p, s, value, file, 0)
        leave_slot(s, value)


def _finish(p: Problem, s: State, number: int, form_number: int, places: Ints) -> None:
    operation, form = p.operations[number], p.forms[form_number]
    total = operation[TOTAL]
    if operation[FILLS] != NONE and form[0]:
        enter_slot(s, operation[0], operation[FILLS])
    for position in range(INPUTS):
        if form[position]:
            value = s.inputs[position]
            if position == 0 and total != NONE and s.stands_for[value] == total:
                s.stands_for[value] = NONE
            if not s.uses[value]:
                release(s, value)
    for result in range(RESULTS):
        if form[RESULT + result]:
            value = operation[RESULT + result]
            if result == 0 and total != NONE and s.terms_left[total] > 1:
                value = total
                s.uses[total] = 1
            unbind(s, places[RESULT + result])
            if value != NONE and s.uses[value]:
                bind(s, places[RESULT + result], value)
    if total != NONE:
        s.total[total] = total
        s.terms_left[total] -= 1
    s.now[LOCKED] = s.now[OVERWRITTEN] = 0


def leave(p: Problem, s: State) -> None:
    """Puts the outputs in their registers, with moves that leave the flags alone."""
    now = s.now
    now[EMITTED], now[CHOICE], now[RANK] = 0, 0, IMPOSSIBLE
    for position in range(INPUTS):
        s.inputs[position] = NONE
    for urgency in range(3):
        # First those in place, then those whose register is free, then the rest.
        for number in range(len(p.exits)):
            register, value = 1 << number, p.exits[number]
            if (
                value != NONE
                and not now[LOCKED] & register
                and (s.where[value] & register or (urgency and now[FREE] & register) or urgency == 2)
            ):
                read(p, s, value, register, 0)
    now[LOCKED] = 0
