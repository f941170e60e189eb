"""A whole program as IR: every function of the C API, with what they call."""

from collections.abc import Collection
from functools import partial

from roundsmith.compiler.elaborate import block_api, hash_api, memory, stream_api
from roundsmith.compiler.elaborate.api_builder import ApiBuilder
from roundsmith.compiler.elaborate.plan import Plan
from roundsmith.compiler.ir.core import INDEX
from roundsmith.compiler.ir.exports import Exports
from roundsmith.compiler.ir.regions import WIPED
from roundsmith.dsl.tree import Program

_KINDS = {"block": block_api, "stream": stream_api, "hash": hash_api}
"""Each has the `fields` that it keeps in `eKey`, and the `builders` of its exports."""


class Elaboration(ApiBuilder):
    def __init__(self, program: Program, plan: Plan) -> None:
        """It leaves to `add_exports` those that depend on the size of `eKey`, which may yet grow."""
        kind = _KINDS[program.signature.family]
        super().__init__(
            program, plan, partial(kind.fields, program, plan), stream_api.of_the_key(program, plan)
        )
        self._builders = kind.builders(self) | {
            "Wipe": partial(self.export, body=lambda s: memory.fill(s.b, s.ekey, WIPED, 0, self.layout.size)),
            "Supported": partial(self.export, body=lambda scope: [scope.b.pure("supported", INDEX, ())]),
        }
        for row in Exports(program.signature).values():
            if row.stage != "whole" and row.name != "Wipe":
                self._builders[row.name](row)

    def add_exports(self, modes: Collection[str] = ()) -> None:
        for row in Exports(self.program.signature, modes).values():
            if row.name not in self.module.functions:
                self._builders[row.name](row)
