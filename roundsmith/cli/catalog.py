"""`roundsmith list`."""

import json
import re
import tomllib
from pathlib import Path

from roundsmith.cli.arguments import AsJson
from roundsmith.compiler.machines import builtin_machines, load_machine, other_machines
from roundsmith.compiler.schedule.heuristics.builtin import DEFAULT
from roundsmith.compiler.schedule.heuristics.loader import heuristic_names
from roundsmith.dsl.loader import BUILTIN_FOLDER, builtin_names, locate, mode_names
from roundsmith.dsl.signature import NOUNS
from roundsmith.tables import aligned


def catalog(as_json: AsJson = False) -> None:
    standings = tomllib.loads((BUILTIN_FOLDER / "standing.toml").read_text("utf-8"))
    standing_of = {name: standing for standing, names in standings.items() for name in names}
    ciphers = [_described(locate(name), standing=standing_of[name]) for name in builtin_names()]
    modes = [_described(locate(name)) for name in mode_names()]
    names = *builtin_machines(), *other_machines()
    targets = [{"name": name, "title": load_machine(name).title} for name in names]
    if as_json:
        listed = {"ciphers": ciphers, "modes": modes, "targets": targets, "schedulers": heuristic_names()}
        print(json.dumps(listed, indent=2))
        return
    ciphers.sort(key=lambda cipher: list(standings).index(cipher["standing"]))
    headings = ("cipher", "kind", "standing", ""), ("mode", "kind", ""), ("target", "")
    for heading, items in zip(headings, (ciphers, modes, targets), strict=True):
        print(*aligned([heading, *(list(item.values()) for item in items)]), "", sep="\n")
    print("schedulers:", ", ".join(name + " (the default)" * (name == DEFAULT) for name in heuristic_names()))


def _described(path: Path, **more: str) -> dict[str, str]:
    """From the opening lines alone, since checking every spec would take seconds."""
    text = path.read_text("utf-8")
    kind = re.search(rf"^({'|'.join(NOUNS)})\b", text, re.M)
    title = re.match(r"# ([^)\n]*\)?)", text)
    return {"name": path.stem, "kind": kind[1] if kind else "", **more, "title": title[1] if title else ""}
