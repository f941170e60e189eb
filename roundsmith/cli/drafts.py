"""Loads a spec for a command that only studies it, and so goes on where `build` would refuse."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from roundsmith.build import Spec
    from roundsmith.options import Options


def load_draft(name: str, options: Options) -> Spec:
    from roundsmith.build import load_spec
    from roundsmith.check.soundness import first_fault

    spec = load_spec(name, options)
    if fault := first_fault(spec):
        note = "going on with this draft, which `build` refuses"
        print(f"{fault.replace(': error: ', ': warning: ', 1)}\n    note: {note}", file=sys.stderr)
    return spec
