"""Reads the ports and the instruction rules of a machine file."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from roundsmith.compiler.machines.document import Value, suggestion
from roundsmith.compiler.machines.forms import OPERAND_TAGS, mnemonics_matching
from roundsmith.compiler.machines.timing import Role, Rule, Uop

MAX_PORTS = 16
MAX_UOPS = 60
MAX_CYCLES = 200

_NO_PORT = "none"


def read_units(ports: Mapping[str, Value]) -> dict[str, int]:
    """For each unit, the mask of the ports that reach it."""
    units = {_NO_PORT: 0}
    for number, port in enumerate(ports.values()):
        if number == MAX_PORTS:
            raise port.error("too many ports", f"keep to {MAX_PORTS}")
        for unit in port.elements():
            units[unit.text()] = units.get(unit.text(), 0) | 1 << number
    return units


@dataclass(frozen=True)
class RuleReader:
    units: Mapping[str, int]
    #: Settings and parameters, which a rule may name in place of a number.
    figures: Mapping[str, int]
    ticks_per_cycle: int

    def rule(self, value: Value) -> Rule:
        known = {"mnemonics", "operands", "having", "uops", "high_result_delay", "every"}
        keys = value.table(known, required=("mnemonics", "uops"))
        zmm_units = {unit: self.units.get(f"{unit}_zmm", ports) for unit, ports in self.units.items()}
        return Rule(
            _mnemonics(keys["mnemonics"]),
            tuple(map(_operand_pattern, keys["operands"].elements())) if "operands" in keys else (),
            keys["having"].choice(OPERAND_TAGS, "kind of operand") if "having" in keys else "",
            self.uops(keys["uops"]),
            replace(self, units=zmm_units).uops(keys["uops"]),
            self._whole(keys.get("high_result_delay"), 0),
            self._whole(keys.get("every"), 0),
        )

    def uops(self, value: Value) -> tuple[Uop, ...]:
        uops = tuple(uop for element in value.elements() for uop in self._expand(element))
        if len(uops) > MAX_UOPS:
            raise value.error(f"{len(uops)} µops are too many", f"keep to {MAX_UOPS}")
        return uops

    def _expand(self, value: Value) -> list[Uop]:
        keys = {"unit": value}
        if not isinstance(value.content, str):
            keys = value.table({"unit", "role", "latency", "busy", "count", "alone"}, required=("unit",))
        unit = keys["unit"].choice(self.units, "unit")
        roles = [role.value for role in Role]
        role = Role(unit if unit in roles else Role.COMPUTE)
        if "role" in keys:
            role = Role(keys["role"].choice(roles, "role"))
        ports = self.units[unit]
        if "alone" in keys:
            if not ports:
                raise keys["alone"].error(f"'{unit}' has no port to hold", "name another unit")
            ticks = self._ticks(keys["alone"], 1)
            first, *others = (1 << number for number in range(MAX_PORTS) if ports >> number & 1)
            blockers = [self._uop(other, 0, ticks, Role.COMPUTE) for other in others]
            return [self._uop(first, ticks, ticks, role), *blockers]
        latency = self._ticks(keys.get("latency"), self.figures["load_latency"] if role is Role.LOAD else 1)
        uop = self._uop(ports, latency, self._ticks(keys.get("busy"), 1), role)
        return [uop] * self._whole(keys.get("count"), 1)

    def _uop(self, ports: int, latency: int, busy: int, role: Role) -> Uop:
        ticks = self.ticks_per_cycle
        return Uop(ports, -(-latency // ticks), -(-busy // ticks), role, latency, busy)

    def _whole(self, value: Value | None, default: int) -> int:
        if value is None:
            return default
        if not isinstance(value.content, str):
            return value.integer(0, MAX_CYCLES)
        figure = self.figures[value.choice(self.figures, "parameter")]
        if figure > MAX_CYCLES:
            raise value.error(f"'{value.content}' is {figure}", f"keep it to {MAX_CYCLES} or less")
        return figure

    def _ticks(self, value: Value | None, default: int) -> int:
        if value is None or not isinstance(value.content, float):
            return self._whole(value, default) * self.ticks_per_cycle
        ticks = value.content * self.ticks_per_cycle
        if not (ticks.is_integer() and 0 <= value.content <= MAX_CYCLES):
            cause = f"{value.content} cycles is not a whole number of ticks from 0 to {MAX_CYCLES} cycles"
            raise value.error(cause, "round it, or raise ticks_per_cycle")
        return int(ticks)


def _mnemonics(value: Value) -> frozenset[str]:
    found: set[str] = set()
    for word in value.text().split():
        if not mnemonics_matching(word):
            raise value.error(f"no instruction is called '{word}'", "use its lower-case Intel mnemonic", word)
        found |= mnemonics_matching(word)
    return frozenset(found)


def _operand_pattern(value: Value) -> tuple[str, ...]:
    tags = tuple(value.text().replace(",", " ").split())
    for tag in tags:
        if tag not in OPERAND_TAGS:
            raise value.error(f"unknown kind of operand '{tag}'", suggestion(tag, OPERAND_TAGS), tag)
    return tags
