"""`roundsmith list`."""

import json
import re
from pathlib import Path

from roundsmith.cli.arguments import AsJson
from roundsmith.compiler.machines import builtin_machines, load_machine
from roundsmith.compiler.schedule.heuristics.builtin import DEFAULT
from roundsmith.compiler.schedule.heuristics.loader import heuristic_names
from roundsmith.dsl.loader import builtin_names, locate
from roundsmith.tables import aligned


def catalog(as_json: AsJson = False) -> None:
    ciphers = [_described(locate(name)) for name in builtin_names()]
    targets = [{"name": name, "title": load_machine(name).title} for name in builtin_machines()]
    if as_json:
        print(json.dumps({"ciphers": ciphers, "targets": targets, "schedulers": heuristic_names()}, indent=2))
        return
    for heading, items in ((("cipher", "kind", ""), ciphers), (("target", ""), targets)):
        print(*aligned([heading, *(list(item.values()) for item in items)]), "", sep="\n")
    print("schedulers:", ", ".join(name + " (the default)" * (name == DEFAULT) for name in heuristic_names()))


def _described(path: Path) -> dict[str, str]:
    """From the opening lines alone, since checking every spec would take seconds."""
    text = path.read_text("utf-8")
    kind = re.search(r"^(block|stream|hash)\b", text, re.M)
    title = re.match(r"# ([^)\n]*\)?)", text)
    return {"name": path.stem, "kind": kind[1] if kind else "", "title": title[1] if title else ""}
