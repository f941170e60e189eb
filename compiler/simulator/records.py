"""Named fields for the flat arrays that hold a machine's model and a core's state."""

from dataclasses import fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from roundsmith.compiler.machines import Pipeline
from roundsmith.compiler.machines.pipeline import MOST_IN_QUEUE, MOST_IN_WINDOW
from roundsmith.compiler.machines.rules import MAX_PORTS
from roundsmith.compiler.simulator.columns import CARRY, FIRST_MMX, Cause

Words = NDArray[np.int64]
Rows = NDArray[np.int32]
#: One element of an array with one of the types below.
Record = Any

# Sizes of rings, all powers of two. The ranges of the settings keep within them.
WINDOW_RING = MOST_IN_WINDOW + 1
QUEUE_RING = LOAD_RING = STORE_RING = MOST_IN_QUEUE
FILL_RING = 4
HIDING_RING = 4
#: Ticks by which execution may trail renaming.
HORIZON = 512
SLOW_UNITS = 16
PATTERN_COUNTERS = 1 << 16

LOAD, COMPUTE, STORE_ADDRESS, STORE_DATA = range(4)


def _words(names: str, length: int = 0) -> list[Any]:
    return [(name, np.int64, (length,)) if length else (name, np.int64) for name in names.split()]


#: A model is one SETTINGS followed by UOPs. Its times are ticks.
SETTINGS = np.dtype(
    _words(" ".join(setting.name for setting in fields(Pipeline)))
    + _words("paired decoder_count line_shift")
    + _words("decoders", 8)
    # Where each table starts in the array of caches and predictors.
    + _words("l1_data_at l1_code_at l2_at branches_at patterns_at memory_words")
    + _words("l1_data_sets l1_code_sets l2_sets")
)
SETTINGS_WORDS = SETTINGS.itemsize // 8
UOP = np.dtype([(name, np.uint16) for name in ("ports", "latency", "busy", "role")])

CORE = np.dtype(
    _words("uops slots finished code_address")
    # Fetching and decoding
    + _words("decode_time decoder block_start block_groups jump_end jump_time front_cause")
    + _words("restart_time code_line cold_line")
    + _words("predecode_time predecoded was_decoding jump_classes")
    + _words("issue_times", QUEUE_RING)
    # Renaming: the group that is being filled, and what it has read from the register file
    + _words("clock group_time group_number group_size group_reads group_read_count group_ports")
    + _words("ready fresh_until fresh_group", CARRY + 1)
    + _words("split zeroed low_ready high_ready split_retired", FIRST_MMX)
    + _words("flags_undefined flags_retired")
    # Ports and the window
    + _words("swept waiting retired_together")
    + _words("port_waiting port_uops", MAX_PORTS)
    + _words("unit_free", SLOW_UNITS)
    + _words("retire_times", WINDOW_RING)
    + [(name, np.uint16, (HORIZON,)) for name in ("busy", "results", "leaving")]
    + [("blame", np.uint8, (HORIZON,))]
    # Memory
    + _words("loads stores store_addresses_known l2_free bus_free fills")
    + _words("load_retired", LOAD_RING)
    + _words("store_place store_address_time store_data_time store_written", STORE_RING)
    + _words("fill_line fill_time", FILL_RING)
    # Paired pipes
    + _words("pipe pair_start pair_writes pair_traits pair_address last_writes last_end")
    + _words("hidden_cycles", HIDING_RING)
    # Accounts
    + _words("last_cause last_lost mispredictions l1_data_misses l1_code_misses l2_misses")
    + _words("lost", len(Cause))
)
STATE_WORDS = CORE.itemsize // 8
