"""Builds kernels, links them and runs them in a child process."""

from roundsmith.errors import CannotRun, KernelFault, MissingTool, UndefinedSymbols
from roundsmith.run.calls import decrypt, decrypt_many, digest, encrypt, encrypt_many, stream
from roundsmith.run.engines.choice import Engine
from roundsmith.run.engines.script import U64, Script
from roundsmith.run.kernel import Kernel, NoEngine, linked, load
from roundsmith.run.linking.linker import Image, Section, link
from roundsmith.run.tools.toolchain import to_object

__all__ = [
    "U64",
    "CannotRun",
    "Engine",
    "Image",
    "Kernel",
    "KernelFault",
    "MissingTool",
    "NoEngine",
    "Script",
    "Section",
    "UndefinedSymbols",
    "decrypt",
    "decrypt_many",
    "digest",
    "encrypt",
    "encrypt_many",
    "link",
    "linked",
    "load",
    "stream",
    "to_object",
]
