"""What the selector needs to know of a target."""

from __future__ import annotations

from typing import NamedTuple


class Features(NamedTuple):
    mmx: bool = False
    quick_inc: bool = True
    bmi2: bool = False
    avx: bool = False
    fuses_loads: bool = False
    """An instruction with a memory operand takes no more issue slots than one without."""
