"""The settings of a machine file's [pipeline] table. A default of 0 turns a mechanism off."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Pipeline:
    fetch_bytes: int
    issue_width: int
    window: int
    load_latency: int
    l1_data_bytes: int
    l1_data_ways: int
    l1_code_bytes: int
    l1_code_ways: int
    line_bytes: int
    l2_bytes: int
    l2_ways: int
    l2_latency: int
    memory_latency: int
    misprediction: int

    ticks_per_cycle: int = 1

    # Decoding
    simple_decoder_bytes: int = 0
    decode_queue: int = 0
    free_prefixes: int = 0
    prefix_cycles: int = 0
    escape_prefix_cycles: int = 0
    length_prefix_cycles: int = 0
    trace_cache: int = 0
    wide_constant_entries: int = 0
    predecode_width: int = 0
    micro_fusion: int = 0
    macro_fusion: int = 0

    # The µop cache
    uop_cache_uops: int = 0
    uop_cache_ways: int = 8
    uop_cache_line_uops: int = 6
    uop_cache_region_bytes: int = 32
    uop_cache_region_lines: int = 3
    uop_cache_miss_cycles: int = 0
    uop_cache_refuses_edge_jumps: int = 0

    # Renaming and the window
    register_reads: int = 0
    fresh_groups: int = 0
    writeback_delay: int = 0
    fresh_until_retired: int = 0
    reservation_station: int = 0
    station_hold: int = 0
    one_result_a_port: int = 0
    store_buffer: int = 0
    load_buffer: int = 0
    bind_ports_at_rename: int = 0
    bind_ports_by_slot: int = 0
    retire_delay: int = 1
    taken_jump_retires_first: int = 0

    # Dependences
    partial_register_stall: int = 0
    partial_flags_stall: int = 0
    flags_renamed_whole: int = 0
    carry_renamed_apart: int = 0
    zero_idiom_breaks_dependence: int = 0
    vector_zero_idiom_breaks_dependence: int = 0

    # Memory
    forwarding_latency: int = 0
    forwarding_stall: int = 0
    forwards_inner_loads: int = 0
    alias_cycles: int = 0
    loads_wait_for_store_addresses: int = 0
    load_replay: int = 0
    replays_on_late_data: int = 0
    bank_conflict: int = 0
    misaligned_cycles: int = 0
    line_split_cycles: int = 0
    split_store_cycles: int = 0
    write_allocate: int = 1
    l2_line_cycles: int = 0
    memory_line_cycles: int = 0

    # Branches
    branch_buffer: int = 0
    branch_history: int = 0
    predicts_backward_taken: int = 0
    taken_jump_cycles: int = 0

    # Paired pipes
    address_interlock: int = 0
    prefixed_pairs_in_v: int = 0
    displacement_and_immediate_pairs: int = 0
    prefix_hiding_reach: int = 0
    first_pass_unpaired: int = 0


MOST_IN_WINDOW, MOST_IN_QUEUE = 1023, 256
"""The simulator's rings have these sizes."""
_CACHE_SIZES = (1 << 10, 1 << 26)
_RANGES = {
    "fetch_bytes": (16, 64), "issue_width": (1, 8), "window": (1, MOST_IN_WINDOW),
    "reservation_station": (0, MOST_IN_WINDOW), "ticks_per_cycle": (1, 2), "uop_cache_uops": (0, 1 << 13),
    "uop_cache_ways": (1, 16), "uop_cache_line_uops": (1, 16), "uop_cache_region_bytes": (16, 64),
    "uop_cache_region_lines": (1, 16), "l1_data_bytes": _CACHE_SIZES, "l1_code_bytes": _CACHE_SIZES,
    "l2_bytes": _CACHE_SIZES, **dict.fromkeys(("l1_data_ways", "l1_code_ways", "l2_ways"), (1, 32)),
    "line_bytes": (16, 64),
    **dict.fromkeys(("decode_queue", "load_buffer", "store_buffer"), (0, MOST_IN_QUEUE)),
    "prefix_hiding_reach": (0, 4), "load_latency": (1, 200), "branch_buffer": (0, 1 << 16),
    "branch_history": (0, 16),
}  # fmt: skip
_POWERS_OF_TWO = ("fetch_bytes", "line_bytes", "uop_cache_region_bytes")


def setting_problem(name: str, figure: object) -> str | None:
    """What to give in place of a figure that the simulator cannot use."""
    least, most = _setting_range(name)
    if type(figure) is not int or not least <= figure <= most:
        return f"give a whole number from {least} to {most}"
    if name in _POWERS_OF_TWO and figure.bit_count() != 1:
        return "give 16, 32 or 64"
    return None


def _setting_range(name: str) -> tuple[int, int]:
    """The least and the greatest value that the simulator's tables have room for."""
    return _RANGES.get(name, (0, 255))
