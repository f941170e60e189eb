"""Decides what can run a kernel here, and give right answers."""

import functools
import os
import re
import shutil
import subprocess
from collections.abc import Set
from typing import Literal

from roundsmith.backends.artifact import Artifact
from roundsmith.compiler.machines.features import FEATURES, OPTIONAL_FEATURES
from roundsmith.compiler.machines.host import host_features
from roundsmith.errors import CannotRun
from roundsmith.run.engines import bochs, emulated, native

Engine = Literal["native", "emulated", "qemu", "bochs", "hosted"]
"""On this CPU; under Unicorn, qemu-user or Bochs; or, for C only, compiled for this host's own ABI."""

QEMU_FEATURES = frozenset(name for name, row in FEATURES.items() if row.in_qemu)
_QEMU_WITH_AVX = (7, 2)
_QEMU_CPU = "max,-vaes,-vpclmulqdq,-sha-ni,-gfni"
"""It would offer a library what it gets wrong, as 7.2 does the upper half of VAES."""


def host_lacks(features: Set[str]) -> list[str]:
    return sorted((OPTIONAL_FEATURES & features) - host_features())


def host_obstacle(bits: int, features: Set[str]) -> str:
    if not native.available(bits):
        return f"this host does not run {bits}-bit x86 Linux programs"
    return f"this CPU lacks {', '.join(lacking)}" if (lacking := host_lacks(features)) else ""


def choose_engine(artifact: Artifact) -> Engine:
    """Native if it can be and ROUNDSMITH_EMULATE is not 1, else an emulator."""
    order: list[Engine] = ["emulated", "qemu", "bochs"]
    if os.environ.get("ROUNDSMITH_EMULATE") != "1":
        order.insert(0, "native")
    obstacles = []
    is_beyond_qemu = bool(OPTIONAL_FEATURES & artifact.cpuid_features - QEMU_FEATURES)
    for engine in order:
        if not (reason := obstacle(engine, artifact)):
            return engine
        if engine in ("native", "bochs" if is_beyond_qemu else "qemu"):
            obstacles.append(reason)
    raise CannotRun(", and ".join(obstacles))


def obstacle(engine: Engine, artifact: Artifact) -> str:
    """Why the engine cannot run the kernel; empty if it can."""
    beyond_unicorn = (OPTIONAL_FEATURES & artifact.cpuid_features) - emulated.TRUSTED_FEATURES
    if engine == "emulated":
        beyond_unicorn = (OPTIONAL_FEATURES & artifact.every_feature) - emulated.TRUSTED_FEATURES
    if engine == "native":
        return host_obstacle(artifact.bits, artifact.cpuid_features)
    if engine == "emulated" and beyond_unicorn:
        return f"the emulator cannot be trusted with {', '.join(sorted(beyond_unicorn))}"
    if engine == "qemu":
        if unknown := beyond_unicorn - QEMU_FEATURES:
            return f"qemu lacks {', '.join(sorted(unknown))}"
        if not qemu_launcher(artifact.bits):
            return "qemu-user 7.2 or later, which would stand in for it on Linux, is not installed"
    elif engine == "bochs" and (artifact.bits != 64 or not bochs.available()):
        return "Bochs, which would stand in for it, is not installed; Debian has it in bochs and bochs-term"
    return ""


def qemu_launcher(bits: int) -> tuple[str, ...]:
    """Empty if there is no qemu-user that will do."""
    name = "qemu-i386" if bits == 32 else "qemu-x86_64"
    program = shutil.which(name) or shutil.which(f"{name}-static")
    return _working_launcher(program, bits) if program else ()


@functools.cache
def _working_launcher(program: str, bits: int) -> tuple[str, ...]:
    try:
        banner = subprocess.run([program, "--version"], capture_output=True, text=True, timeout=60).stdout
    except (OSError, subprocess.TimeoutExpired):
        return ()
    version, launcher = re.search(r"(\d+)\.(\d+)", banner), (program, "-cpu", _QEMU_CPU)
    is_recent = version and (int(version[1]), int(version[2])) >= _QEMU_WITH_AVX
    return launcher if is_recent and native.available(bits, launcher) else ()
