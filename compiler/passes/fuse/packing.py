"""Finds bytes that are cheaper to compute four at a time, as one word."""

from collections import defaultdict
from collections.abc import Mapping, Sequence, Set
from functools import partial
from operator import mul

from roundsmith.compiler.ir.core import Op
from roundsmith.compiler.passes.fuse.analysis import BYTE
from roundsmith.compiler.passes.fuse.forms import Algebra, Form, Map

LANES = 4
Pack = dict[int, Op]
"""The byte in each lane."""


def find_packs(
    roots: Sequence[Op],
    forms: Mapping[Op, Form],
    defined_at: Mapping[Op, int],
    first_use: Mapping[Op, int],
    kept: Set[Op],
) -> list[Pack]:
    """Bytes go together if one pack uses them, one word gives their lanes, or they share look-ups."""

    def ready_at(root: Op) -> int:
        # A source that has a form is made only at its first use, perhaps as a lane of this very word.
        sources = (source for source, _ in forms[root].terms)
        return max(first_use[s] if s in forms and s in first_use else defined_at.get(s, -1) for s in sources)

    def fits(pack: Pack, lane: int, root: Op) -> bool:
        members = [*pack.values(), root]
        return lane not in pack and max(map(ready_at, members)) < min(first_use[member] for member in members)

    def join(candidates: list[Pack], root: Op, lane: int) -> Pack:
        pack = next((pack for pack in candidates[-LANES:] if fits(pack, lane, root)), None)
        if pack is None:
            candidates.append(pack := {})
        pack[lane] = root
        return pack

    narrow = [root for root in roots if forms[root].terms and not forms[root].ones >> BYTE]
    by_word: dict[object, list[Pack]] = defaultdict(list)
    wanted_at: dict[Op, tuple[object, int]] = {}
    for word in roots:
        for (source, _), part in forms[word].terms.items():
            if source in kept and (place := _lane_given(part)) is not None and forms[word].ones >> BYTE:
                wanted_at[source] = (word, place // LANES), place % LANES
    unhinted = []
    # Backwards, since a byte is best kept in the lane where its next user wants it.
    for root in reversed(narrow):
        terms = forms[root].terms
        lanes = [(s, lane) for (s, _), part in terms.items() if (lane := _lane_of(part)) is not None]
        if root in wanted_at and (len(terms) > 1 or root in kept):
            key, lane = wanted_at[root]
        elif len(terms) == 1:
            continue
        elif lanes:
            word, lane = max(lanes, key=lambda hint: defined_at.get(hint[0], -1))
            key, lane = (word, lane // LANES), lane % LANES
        else:
            unhinted.append(root)
            continue
        pack = join(by_word[key], root, lane)
        sources = (s for s, is_lookup in terms if not is_lookup and not s.ones >> BYTE)
        for position, source in enumerate(sources):
            wanted_at[source] = (id(pack), position), lane
    loose: list[Pack] = []
    for root in reversed(unhinted):
        shared = set(forms[root].lookups)
        recent = loose[-LANES:]
        related = [p for p in recent if any(shared.intersection(forms[m].lookups) for m in p.values())]
        if pack := next((p for p in related if len(p) < LANES and fits(p, len(p), root)), {}):
            pack[len(pack)] = root
        else:
            loose.append({0: root})
    return [pack for packs in (*by_word.values(), loose) for pack in packs if len(pack) > 1]


def packed_form(algebra: Algebra, pack: Pack, forms: Mapping[Op, Form]) -> Form:
    word = Form(0, {})
    for lane, root in sorted(pack.items()):
        word = algebra.xor(word, algebra.apply(forms[root], ("lane", lane), partial(mul, 1 << BYTE * lane)))
    return word


def _lane_of(part: Map) -> int | None:
    """Which byte of a wider word the map takes, if that is all that it does."""
    if part.is_lookup or len(part.values) <= BYTE or 1 not in part.values:
        return None
    low = part.values.index(1)
    is_byte = part.values[low : low + BYTE] == tuple(1 << bit for bit in range(BYTE))
    return low // BYTE if is_byte and low % BYTE == 0 and sum(map(bool, part.values)) == BYTE else None


def _lane_given(part: Map) -> int | None:
    """In which byte of a wider word the map puts a byte, if that is all that it does."""
    lane = (part.ones.bit_length() - 1) // BYTE
    placed = tuple(1 << BYTE * lane + bit for bit in range(BYTE)) if lane >= 0 else ()
    return lane if not part.is_lookup and part.values == placed else None
