"""Each file in `cases/` is named after a pass, and has its input and its output, with `; becomes` between."""

from dataclasses import replace
from pathlib import Path

import pytest
from builds import x86
from ir_parser import parse_module

from roundsmith.compiler.driver.passes import PASSES, Settings, run_passes
from roundsmith.compiler.ir.text import print_module
from roundsmith.compiler.ir.verify import verify
from roundsmith.compiler.lanes.costs import Costs
from roundsmith.compiler.lanes.lookups import LaneOptions

CASES = sorted(Path(__file__).with_name("cases").glob("*.ir"))
SSE2 = LaneOptions(Costs(x86("x86-64")), ekey_bytes=16)
SETTINGS = Settings(word_bits=32, has_select=True, table_budget=4096, blocks=2)


def pass_of(path):
    return path.name.partition(".")[0]


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_case(path):
    given, expected = path.read_text().split("\n; becomes\n\n")
    verify(module := parse_module(given))
    special = {
        "widen": {"widening": SSE2},
        "hasten": {"target": x86("zen3")},
        "logic": {"target": x86("avx512")},
    }
    run_passes(module, replace(SETTINGS, **special.get(pass_of(path), {})), [pass_of(path)])
    assert print_module(module) == expected


def test_every_pass_has_a_case():
    """Those that need the secrets, or a whole kernel, are tested from specs in `lookups/` and `idioms/`."""
    from_specs = {"slice", "hide", "shifts", "horner", "pack", "schedule", "one_block", "stitch"}
    assert set(map(pass_of, CASES)) == PASSES.keys() - from_specs - {"depth_first"}
