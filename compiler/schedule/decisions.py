"""What a search found, as a file that a build replays. docs/scheduling.md gives the format.

Operations are named by their place in the spec, so a file still guides a build after the spec has changed.
"""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from roundsmith.compiler.x86.allocate.emitter import Step
from roundsmith.compiler.x86.isa.instructions import Instruction
from roundsmith.compiler.x86.select.graph import Graph
from roundsmith.dsl.diagnostics import InputError, bad_input

FORMAT = 1
_STEPS = re.compile(r"(\s*(\w*#\d{1,6}|\d{1,6}(:\d{1,3})?)(?!\S))*\s*")
_MOVES = re.compile(r"(\s*-?\d{1,6}(?!\S))*\s*")


@dataclass(frozen=True)
class LoopDecisions:
    blocks: int
    cycles: float
    """Simulated, for a block; for a trip where `blocks` is 0."""
    steps: str
    """`round#3 0 2:16 1`: in the third run of that section, its operations 0, 2 (with choice 16) and 1."""
    code: str = ""
    """A digest of the instructions that `steps` gave, which are what `moves` applies to."""
    moves: str = ""
    """For each place in the final order, how far from it the instruction was."""
    mmx: bool = True
    """False if the loop keeps out of MMX even where it may use it."""


@dataclass(frozen=True)
class FunctionDecisions:
    shape: str
    """A digest of the function's IR, by which it is found whatever it is called."""
    name: str
    loops: list[LoopDecisions]
    one_counter: bool = True
    """Whether its loops may step one offset in the place of their count and pointers."""


@dataclass(frozen=True)
class Decisions:
    functions: list[FunctionDecisions] = field(default_factory=list)

    def loops_for(self, name: str, shape: str) -> list[LoopDecisions]:
        """Those made for this very function, or else, as hints, the latest for the same entry point."""
        exact = [function for function in self.functions if function.shape == shape]
        related = [function for function in self.functions if function.name[:3].lower() == name[:3].lower()]
        named = [function for function in related if function.name == name]
        return (exact or named or related)[-1].loops if exact or related else []

    def has_one_counter(self, shape: str, if_unsaved: bool) -> bool:
        """A search gains from one counter, and the heuristics lose by it."""
        return next((each.one_counter for each in self.functions if each.shape == shape), if_unsaved)

    def text(self) -> str:
        return json.dumps({"format": FORMAT, **asdict(self)}, indent=1) + "\n"


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def code_digest(code: Sequence[Instruction]) -> str:
    """Names are left out, since they change nothing about the order."""
    return digest(" ".join(f"{i.mnemonic} {[getattr(o, 'number', None) for o in i.operands]}" for i in code))


def _places(graph: Graph) -> list[tuple[str, int]]:
    seen: Counter[str] = Counter()
    places = []
    for operation in graph.operations:
        section = f"{operation.origin.section}#{operation.origin.instance}"
        places.append((section, seen[section]))
        seen[section] += 1
    return places


def steps_text(graph: Graph, steps: Sequence[Step]) -> str:
    places, words, current = _places(graph), [], ""
    for number, choice in steps:
        section, ordinal = places[number]
        words += [section] * (section != current) + [f"{ordinal}:{choice}" if choice else str(ordinal)]
        current = section
    return " ".join(words)


def steps_from(graph: Graph, text: str) -> list[Step]:
    """Leaves out what the graph no longer has."""
    numbers, steps, section = {place: number for number, place in enumerate(_places(graph))}, [], ""
    for word in text.split():
        ordinal, _, choice = word.partition(":")
        if "#" in word:
            section = word
        elif (number := numbers.pop((section, int(ordinal)), None)) is not None:
            steps.append(Step(number, int(choice or 0)))
    return steps


def parse_decisions(data: bytes, name: str) -> Decisions:
    def refuse(
        place: str, cause: str, fix: str = "delete it and tune again, or build with --no-tuning"
    ) -> InputError:
        return bad_input(f"{name}{place}", cause, fix)

    def member(table: Any, key: str, kind: type, where: str, absent: Any = None) -> Any:
        value = table.get(key, absent) if isinstance(table, dict) else None
        if type(value) is not kind:
            raise refuse("", f"{where} has no `{key}` of type {kind.__name__}")
        return value

    def loop(table: Any, where: str) -> LoopDecisions:
        steps, code, moves = (member(table, key, str, where) for key in ("steps", "code", "moves"))
        blocks, cycles = member(table, "blocks", int, where), member(table, "cycles", float, where)
        made = LoopDecisions(blocks, cycles, steps, code, moves, member(table, "mmx", bool, where, True))
        if not (0 <= made.blocks <= 512 and _STEPS.fullmatch(made.steps) and _MOVES.fullmatch(made.moves)):
            raise refuse("", f"a loop of {where} is damaged")
        return made

    try:
        document = json.loads(data)
    except (ValueError, RecursionError) as failure:
        place = f":{failure.lineno}:{failure.colno}" if isinstance(failure, json.JSONDecodeError) else ""
        raise refuse(place, "this is not a tuning file") from None
    if (version := member(document, "format", int, "the file")) != FORMAT:
        raise refuse("", f"this has format {version}, and this release reads {FORMAT}", "upgrade Roundsmith")
    functions = []
    for number, table in enumerate(member(document, "functions", list, "the file"), 1):
        where = f"function {number}"
        loops = [loop(item, where) for item in member(table, "loops", list, where)]
        shape, title = (member(table, key, str, where) for key in ("shape", "name"))
        one_counter = member(table, "one_counter", bool, where, False)
        functions.append(FunctionDecisions(shape, title, loops, one_counter))
    return Decisions(functions)
