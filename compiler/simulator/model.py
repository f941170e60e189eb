"""Packs a machine into the flat array that the compiled simulator reads."""

from dataclasses import asdict, dataclass
from functools import lru_cache

import numpy as np

from roundsmith.compiler.machines import Core, Machine, Role, Uop
from roundsmith.compiler.simulator import records
from roundsmith.compiler.simulator.records import CORE, PATTERN_COUNTERS, SETTINGS, STATE_WORDS, UOP, Words

_ROLES = {role: getattr(records, role.name) for role in Role}
_TIMES = (
    *("load_latency", "l2_latency", "memory_latency", "l2_line_cycles", "memory_line_cycles"),
    *("misprediction", "taken_jump_cycles", "writeback_delay", "station_hold", "retire_delay"),
    *("partial_register_stall", "partial_flags_stall", "forwarding_latency", "forwarding_stall"),
    *("load_replay", "bank_conflict", "misaligned_cycles", "line_split_cycles"),
    *("alias_cycles", "split_store_cycles", "uop_cache_miss_cycles"),
)
#: Each branch has its address, its history, its last target and a counter of its own.
BRANCH_WORDS = 4


@dataclass(frozen=True)
class Packed:
    model: Words
    #: Where each list of µops that the machine can give starts.
    first_uop: dict[tuple[Uop, ...], int]


@lru_cache(maxsize=64)
def packed(machine: Machine) -> Packed:
    first_uop: dict[tuple[Uop, ...], int] = {}
    uops: list[tuple[int, ...]] = []
    for sequence in machine.timings.every_uop_list():
        if sequence not in first_uop:
            first_uop[sequence] = len(uops)
            uops += [(u.ports, u.latency_ticks, max(1, u.busy_ticks), _ROLES[u.role]) for u in sequence]
    return Packed(np.concatenate([_settings(machine), np.array(uops, UOP).view(np.int64)]), first_uop)


def model_of(machine: Machine) -> Words:
    return packed(machine).model


def new_state(code_address: int = 0) -> Words:
    """An empty pipeline, about to fetch from an address."""
    state = np.zeros(STATE_WORDS, np.int64)
    core = state.view(CORE)
    core["code_address"] = code_address
    core["block_start"] = core["jump_time"] = -(1 << 32)
    core["code_line"] = core["cold_line"] = core["fill_line"] = -1
    return state


def new_memory(machine: Machine) -> Words:
    """Cold caches and branch predictors."""
    settings = model_of(machine)[: records.SETTINGS_WORDS].view(SETTINGS)
    return np.zeros(settings["memory_words"][0], np.int64)


def _settings(machine: Machine) -> Words:
    pipeline = machine.pipeline
    figures = asdict(pipeline)
    figures |= {name: figures[name] * pipeline.ticks_per_cycle for name in _TIMES}
    figures |= {
        "paired": machine.core is Core.PAIRED,
        "decoder_count": len(machine.decoders),
        "decoders": [*machine.decoders, *[0] * (8 - len(machine.decoders))],
        "line_shift": pipeline.line_bytes.bit_length() - 1,
    }
    used = 0
    for cache in ("l1_data", "l1_code", "l2"):
        ways = figures[f"{cache}_ways"]
        sets = max(1, figures[f"{cache}_bytes"] // (pipeline.line_bytes * ways))
        figures |= {f"{cache}_at": used, f"{cache}_sets": sets}
        used += sets * ways
    patterns_at = used + BRANCH_WORDS * pipeline.branch_buffer
    figures |= {"branches_at": used, "patterns_at": patterns_at}
    figures["memory_words"] = patterns_at + PATTERN_COUNTERS
    settings = np.zeros(1, SETTINGS)
    for name, figure in figures.items():
        settings[name] = figure
    return settings.view(np.int64)
