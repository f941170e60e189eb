"""A whole program as IR: every function of the C API, with what they call."""

from __future__ import annotations

from roundsmith.compiler.elaborate.block_api import block_api
from roundsmith.compiler.elaborate.hash_api import hash_api
from roundsmith.compiler.elaborate.plan import Plan
from roundsmith.compiler.elaborate.stream_api import stream_api
from roundsmith.compiler.ir.core import Module
from roundsmith.compiler.ir.layout import Layout
from roundsmith.dsl.tree import Program

_KINDS = {"block": block_api, "stream": stream_api, "hash": hash_api}


def elaborate(program: Program, plan: Plan) -> tuple[Module, Layout]:
    return _KINDS[program.signature.kind](program, plan).finish()
