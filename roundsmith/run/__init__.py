"""Builds kernels, links them and runs them in a child process."""

from roundsmith.errors import CannotRun, KernelFault, MissingTool, UndefinedSymbols
from roundsmith.run.calls import Message, answers, call_of
from roundsmith.run.engines.choice import Engine
from roundsmith.run.engines.script import U64, Script
from roundsmith.run.kernel import Kernel, NoEngine, linked, load
from roundsmith.run.linking.linker import Image, Section, link
from roundsmith.run.tools.toolchain import to_object

__all__ = [
    "U64", "CannotRun", "Engine", "Image", "Kernel", "KernelFault", "Message", "MissingTool", "NoEngine",
    "Script", "Section", "UndefinedSymbols", "answers", "call_of", "link", "linked", "load", "to_object",
]  # fmt: skip
