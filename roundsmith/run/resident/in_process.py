"""Puts a kernel into this process's own memory, with no C compiler and no file."""

import ctypes
import mmap
import os
import platform
from collections.abc import Mapping
from dataclasses import dataclass

from roundsmith.backends.artifact import Artifact
from roundsmith.compiler.ir.stack import PAGE
from roundsmith.errors import CannotRun
from roundsmith.run.linking.elf import round_up
from roundsmith.run.linking.linker import link


@dataclass(frozen=True)
class Resident:
    """The addresses are good for as long as this object lives."""

    addresses: Mapping[str, int]
    owner: object


def runs_system_v() -> bool:
    is_64_bit = ctypes.sizeof(ctypes.c_void_p) == 8
    return os.name == "posix" and is_64_bit and platform.machine().lower() in ("x86_64", "amd64")


def resident(artifact: Artifact, names: list[str]) -> Resident:
    return _mapped(artifact.content, names) if artifact.emit == "obj" else _compiled(artifact.content, names)


def _mapped(obj: bytes, names: list[str]) -> Resident:
    """No page is ever both writable and executable."""
    memory = mmap.mmap(-1, round_up(len(link(obj).data), PAGE), flags=mmap.MAP_PRIVATE)
    image = link(obj, ctypes.addressof(ctypes.c_char.from_buffer(memory)))
    memory.write(image.data)
    protect = ctypes.CDLL(None, use_errno=True).mprotect
    for segment in image.segments():
        rights = mmap.PROT_READ | mmap.PROT_EXEC * segment.executable
        if protect(ctypes.c_void_p(segment.address), ctypes.c_size_t(segment.size), rights):
            cause = os.strerror(ctypes.get_errno())
            raise CannotRun(f"this system does not let a process run code it made: {cause}")
    return Resident({name: image.symbols[name] for name in names}, memory)


def _compiled(text: bytes, names: list[str]) -> Resident:
    from llvmlite import binding

    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    binding.initialize_native_asmparser()
    module = binding.parse_assembly(text.decode())
    machine = binding.Target.from_triple(module.triple).create_target_machine(opt=2, jit=True)
    engine = binding.create_mcjit_compiler(module, machine)
    engine.finalize_object()
    return Resident({name: engine.get_function_address(name) for name in names}, engine)
