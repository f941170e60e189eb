"""Runs a script under Valgrind's Memcheck, to which a secret is undefined: nothing may then depend on one."""

import re
import shutil
from collections.abc import Set
from typing import NamedTuple

from roundsmith.compiler.machines.features import FEATURES
from roundsmith.errors import CannotRun
from roundsmith.run.engines.conventions import Convention
from roundsmith.run.engines.layout import Layout
from roundsmith.run.engines.program import Program
from roundsmith.run.engines.script import Script
from roundsmith.run.linking.linker import Image

_COMMAND = "valgrind", "-q", "--tool=memcheck", "--num-callers=1", "--vgdb=no", "--command-line-only=yes"
_REPORT = re.compile(r"== (Use of uninit|Conditional jump).*\n==\d+== +at 0x([0-9A-F]+)")
_OWN_LINE = re.compile(r"(?:==\d+== |valgrind: )([ -~]+)")
_KINDS = {"Use of uninit": "address", "Conditional jump": "branch"}
_SECONDS = 600


class Complaint(NamedTuple):
    kind: str
    address: int


def can_run(features: Set[str], bits: int) -> bool:
    """It has the same extensions as qemu, but in 32 bits none that is encoded with VEX."""
    rows = (row for name, row in FEATURES.items() if name in features)
    lacks_vex = bits == 32 and any(name.startswith(("BMI", "AVX")) for name in features)
    return bool(shutil.which("valgrind")) and all(row.in_qemu for row in rows) and not lacks_vex


def complaints(
    image: Image, convention: Convention, script: Script, wants_all: bool = False
) -> list[Complaint]:
    program = Program(convention, Layout([script], convention.origin))
    program.is_under_memcheck = True
    for step in script.steps:
        program.add(step, image)
    program.system_call("write", 1, program.constant(b"done"), 4)
    limit = ["--error-limit=no"] if wants_all else ["--exit-on-first-error=yes", "--error-exitcode=1"]
    ending = program.execute(image.segments(), _SECONDS, [*_COMMAND, *limit])
    log = ending.errors.decode(errors="replace")
    found = [Complaint(_KINDS[kind], int(address, 16)) for kind, address in _REPORT.findall(log)]
    if not found and ending.output != b"done":
        raise CannotRun(": ".join(["Valgrind does not finish", *_OWN_LINE.findall(log)[:1]]))
    return found
