"""Has PeachPy's own tool turn a module into an object file."""

import functools
import shutil
import sys

from roundsmith.errors import CannotRun, KernelFault, MissingTool
from roundsmith.run.tools.programs import run_tool

_TOOL = ("-m", "peachpy.x86_64", "-mabi=sysv", "-mimage-format=elf")
_SHORT_TRACEBACK = b"import sys; sys.tracebacklimit = 3  "
"""It goes before the comment on the first line. The cause comes last, and must not be cut off."""


def peachpy_object(module: bytes) -> bytes:
    return _run(peachpy_python(), module)


@functools.cache
def peachpy_python() -> str:
    """A distribution's PeachPy belongs to its Python, which is seldom the one that runs us."""
    for python in filter(shutil.which, dict.fromkeys(("/usr/bin/python3", sys.executable, "python3"))):
        try:
            _run(python, b"")
        except (KernelFault, CannotRun):
            continue
        return python
    raise MissingTool("PeachPy is not installed; install the package `python3-peachpy`, or use `--emit obj`")


def _run(python: str, module: bytes) -> bytes:
    # Under the spec's name, the file could hide a module that PeachPy imports.
    return run_tool([python, *_TOOL, "kernel.py"], {"kernel.py": _SHORT_TRACEBACK + module})
