"""Runs an outside compiler or assembler."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from roundsmith.errors import CannotRun, KernelFault

_TOOL_SECONDS = 600


def run_tool(command: Sequence[str], files: Mapping[str, bytes]) -> bytes:
    """Runs a compiler or an assembler in a scratch folder that holds `files`, and returns its output."""
    with tempfile.TemporaryDirectory(prefix="roundsmith-") as folder:
        for name, content in files.items():
            Path(folder, name).write_bytes(content)
        program = os.path.abspath(shutil.which(command[0]) or command[0])
        try:
            done = subprocess.run(
                [program, *command[1:], "-o", "kernel.out"], cwd=folder, stdin=subprocess.DEVNULL,
                capture_output=True, timeout=_TOOL_SECONDS,
            )  # fmt: skip
        except (OSError, subprocess.TimeoutExpired) as cause:
            raise CannotRun(f"{command[0]} did not run to its end: {cause}") from cause
        output = Path(folder, "kernel.out")
        if done.returncode or not output.exists():
            complaint = done.stderr.decode(errors="replace").strip().splitlines()
            raise KernelFault("\n".join([f"{command[0]} rejects the kernel:", *complaint[:20]]))
        return output.read_bytes()
