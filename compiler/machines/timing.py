"""Turns an instruction into µops by a machine's rules."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from itertools import product

from iced_x86 import Instruction

from roundsmith.compiler.machines.forms import Form, form_key, form_of


class Role(StrEnum):
    LOAD = "load"
    COMPUTE = "compute"
    STORE_ADDRESS = "store_address"
    STORE_DATA = "store_data"


@dataclass(frozen=True)
class Uop:
    """`latency` and `busy` are cycles, rounded up; the ticks are exact on a core that counts half cycles.

    `ports` has bit n set if port n can take the µop, and is 0 for one that needs no port. The compute µops
    of an instruction form a chain, which those of latency 0 stay out of.
    """

    ports: int
    latency: int
    busy: int
    role: Role
    latency_ticks: int
    busy_ticks: int


@dataclass(frozen=True)
class Timing:
    """`latency` is the cycles to the result: from the address if it loads, else from its inputs."""

    uops: tuple[Uop, ...]
    latency: int
    #: The places that it takes in renaming and in the window, where a fused pair of µops counts once.
    slots: int
    #: The same in the decoders and the µop cache, where some pairs are still fused that part later.
    decoded_slots: int
    #: Cycles by which the upper half of a double-width result follows the lower.
    high_result_delay: int = 0
    #: Cycles before another instruction of the same rule may start, where a unit is not pipelined.
    every: int = 0
    #: Tells apart the rules that have an `every`.
    slow_unit: int = 0
    #: No rule covers the instruction, so it is timed as one simple µop.
    guessed: bool = False

    @property
    def compute_latency(self) -> int:
        """Cycles from a register input to the result."""
        return sum(uop.latency for uop in self.uops if uop.role is Role.COMPUTE)


@dataclass(frozen=True)
class Rule:
    mnemonics: frozenset[str]
    #: Alternatives, each with one tag for each operand. None at all matches every form.
    operands: tuple[tuple[str, ...], ...]
    #: A tag that some operand must have.
    having: str
    uops: tuple[Uop, ...]
    #: The same for a form with a 512-bit register.
    zmm_uops: tuple[Uop, ...]
    high_result_delay: int = 0
    every: int = 0

    def covers(self, form: Form) -> bool:
        if form.mnemonic not in self.mnemonics or (self.having and not form.has(self.having)):
            return False
        return not self.operands or any(
            len(pattern) == len(form.operands)
            and all(tag in tags for tag, tags in zip(pattern, form.operands, strict=True))
            for pattern in self.operands
        )


@dataclass(frozen=True)
class TimingTable:
    """The first rule that covers a form gives its µops; those for memory are added if it lists none."""

    rules: tuple[Rule, ...]
    #: The µops of a load, of a store and of an instruction that no rule covers.
    common: Mapping[str, tuple[Uop, ...]]
    ticks_per_cycle: int
    micro_fusion: bool
    _known: dict[tuple[int, ...], Timing] = field(default_factory=dict, repr=False, compare=False)

    def timing(self, instruction: Instruction) -> Timing:
        key = form_key(instruction)
        if key not in self._known:
            self._known[key] = self._time(form_of(instruction))
        return self._known[key]

    def every_uop_list(self) -> Iterator[tuple[Uop, ...]]:
        """All that an instruction's µops can be, with repeats."""
        loads = [(), *(uops for name, uops in self.common.items() if name.startswith("load"))]
        stores = [(), *(uops for name, uops in self.common.items() if name.startswith("store"))]
        lists = (uops for rule in self.rules for uops in (rule.uops, rule.zmm_uops))
        for uops in dict.fromkeys((self.common["unknown"], *lists)):
            for load, store, pushes in product(loads, stores, (False, True)):
                yield self._with_memory(uops, load, store, pushes)

    def _with_memory(
        self, uops: tuple[Uop, ...], load: tuple[Uop, ...], store: tuple[Uop, ...], pushes: bool
    ) -> tuple[Uop, ...]:
        roles = {uop.role for uop in uops}
        if Role.LOAD not in roles:
            uops = load + uops
        if not roles & {Role.STORE_DATA, Role.STORE_ADDRESS}:
            # A push adjusts the stack pointer after it has stored.
            uops = store + uops if pushes else uops + store
        return uops or self.common["unknown"]

    def _slots(self, form: Form, uops: tuple[Uop, ...]) -> tuple[int, int]:
        """In renaming, and before it."""
        if not self.micro_fusion:
            return len(uops), len(uops)
        roles = [uop.role for uop in uops]
        slots = len(uops) - min(roles.count(Role.STORE_ADDRESS), roles.count(Role.STORE_DATA))
        # A fused pair has no room for an immediate beside a third operand or an address relative to rip.
        crowded = form.has("i") and (form.has("rip") or bool(form.register_file) or not form.is_legacy)
        if roles.count(Role.LOAD) != 1 or Role.COMPUTE not in roles or crowded:
            return slots, slots
        parts_again = form.indexed and (form.stores or not form.destructive)
        return slots - (not parts_again), slots - 1

    def _time(self, form: Form) -> Timing:
        rule = next((rule for rule in self.rules if rule.covers(form)), None)
        uops = self.common["unknown"] if rule is None else rule.zmm_uops if form.has("zmm") else rule.uops
        load = self.common.get(f"load_{form.register_file}", self.common["load"])
        store = self.common.get("store_indexed" if form.indexed else "store", self.common["store"])
        uops = self._with_memory(uops, load if form.loads else (), store if form.stores else (), form.pushes)
        slots, decoded_slots = self._slots(form, uops)
        load_ticks = max((uop.latency_ticks for uop in uops if uop.role is Role.LOAD), default=0)
        compute_ticks = sum(uop.latency_ticks for uop in uops if uop.role is Role.COMPUTE)
        ticks = load_ticks if form.mnemonic == "pop" else load_ticks + compute_ticks
        latency = max(1, -(-ticks // self.ticks_per_cycle))
        if rule is None:
            return Timing(uops, latency, slots, decoded_slots, guessed=True)
        slow_unit = [other for other in self.rules if other.every].index(rule) if rule.every else 0
        return Timing(uops, latency, slots, decoded_slots, rule.high_result_delay, rule.every, slow_unit)
