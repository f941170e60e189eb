"""One trial of the compiler on a random spec: how it is drawn, run, shrunk and saved."""

import json
import random
import re
import shutil
import time
import traceback
from dataclasses import dataclass, replace

from careless_specs import careless_text
from differential import STRICT_C, TRAPPING_C, Subject
from lane_specs import lane_spec
from random_specs import random_spec

from roundsmith.compiler.machines import builtin_machines
from roundsmith.dsl.diagnostics import InputError, SpecError
from roundsmith.run import CannotRun

EMITS = ("obj", "nasm", "c", "llvm", "peachpy")
PASSED, REFUSED, NOT_RUN = "passed", "refused", "not run"
_WIDE_TARGETS = ("x86-64", "avx2", "avx512", "native")
_VECTOR_TARGETS = ("pentium4", "skylake-32", *_WIDE_TARGETS)
_LESSER = {"pentium2": "pentium", "pentium4": "pentiumpro", "avx2": "x86-64", "avx512": "x86-64,avx2"}


@dataclass(frozen=True)
class Trial:
    text: str
    seed: int
    check: str
    """`build`, `proof`, `random_choices` or `stages`: the method of `Subject`."""
    options: dict

    def saved(self):
        """Still a spec."""
        return f"# {json.dumps([self.seed, self.check, self.options])}\n{self.text}"

    @staticmethod
    def read(saved):
        head, _, text = saved.partition("\n")
        return Trial(text, *json.loads(head.removeprefix("#")))


def draw(seed, targets=(), emits=EMITS):
    rng, targets = random.Random(seed), targets or builtin_machines()
    kind, target = rng.choice(("block", "block", "block", "stream", "stream", "hash")), rng.choice(targets)
    if rng.random() < (0.7 if target in _VECTOR_TARGETS else 0.3):
        text = lane_spec(rng, kind)
    else:
        text = careless_text(seed) if kind == "block" and rng.random() < 0.2 else random_spec(rng, kind)
    if kind == "block" and rng.random() < 0.1:
        settings = {"word_bits": rng.choice((32, 64)), "has_select": rng.random() < 0.5}
        return Trial(text, seed, "stages", settings | {"blocks": rng.randint(1, 3)})
    options = {
        "target": target,
        "pic": rng.random() < 0.4,
        "mmx": rng.random() < 0.7,
        "interleave": rng.choice((None, 1, 1, 2, 3)),
        "constant_time": rng.random() < 0.6,
    }
    if "obj" in emits and rng.random() < 0.25:
        return Trial(text, seed, "random_choices", options)
    emit = rng.choice([emit for emit in emits if emit != "peachpy" or target in _WIDE_TARGETS] or ["obj"])
    options["emit"] = emit
    if emit == "c":
        options["cc"] = rng.choice([name for name in ("gcc", "clang") if shutil.which(name)] or [None])
        # The sanitizer hides the faults of a C compiler's own optimiser.
        options["cflags"] = rng.choice(([*TRAPPING_C], ["-O2", *STRICT_C], ["-O3", *STRICT_C]))
    elif emit != "llvm":
        options["scheduler"] = rng.choice((None, "random", "source"))
    if kind == "block" and rng.random() < 0.15:
        options["modes"] = ["ctr", "cbc"]
    elif emit == "obj" and rng.random() < 0.4:
        return Trial(text, seed, "proof", {name: options[name] for name in options if name != "emit"})
    if emit != "peachpy" and rng.random() < 0.3:
        options |= _linking(rng, target, emit)
    return Trial(text, seed, "build", options)


def _linking(rng, target, emit):
    """A library with a lesser target as well, or other conventions."""
    options = {"cet": emit != "c" and target in _VECTOR_TARGETS and rng.random() < 0.3}
    if target in _LESSER and rng.random() < 0.7:
        options["target"] = f"{_LESSER[target]},{target}"
    if target in _WIDE_TARGETS and emit == "nasm" and rng.random() < 0.5:
        options["abi"] = "win64"
    return options


def attempt(trial):
    """Gives the outcome and a text about it. The outcome of a failure names its kind and its place."""
    try:
        try:
            subject = Subject(trial.text, trial.seed, key_count=2)
        except SpecError as refusal:
            # The checker may refuse a sound spec whose bounds it cannot follow.
            return REFUSED, str(refusal)
        getattr(subject, f"check_{trial.check}")(**trial.options)
    except CannotRun as reason:
        return NOT_RUN, str(reason)
    except Exception as fault:
        if isinstance(fault, InputError) and "decides how long this loop runs" in str(fault):
            return REFUSED, str(fault)
        place = traceback.extract_tb(fault.__traceback__)[-1]
        return f"{type(fault).__name__} in {place.name}", traceback.format_exc()
    return PASSED, ""


def shrunk(trial, still_fails, seconds):
    """Drops lines, whole bodies and trips of loops, for as long as the failure stays."""
    deadline, position = time.monotonic() + seconds, 0
    while time.monotonic() < deadline and position < len(lines := trial.text.splitlines()):
        for simpler in _simpler(lines, len(lines) - 1 - position):
            if still_fails(candidate := replace(trial, text="\n".join(simpler) + "\n")):
                trial = candidate
                break
        else:
            position += 1
    return trial


def _simpler(lines, at):
    depth, end = 0, at
    for end in range(at, len(lines)):
        depth += lines[end].count("{") - lines[end].count("}")
        if depth <= 0:
            break
    if depth == 0:
        yield lines[:at] + lines[end + 1 :]
    if trips := re.match(r"(for \w+ in 0\.\.)(\d+) \{$", lines[at]):
        for fewer in sorted({1, int(trips[2]) // 2} - {0, int(trips[2])}) if int(trips[2]) > 1 else ():
            yield [*lines[:at], f"{trips[1]}{fewer} {{", *lines[at + 1 :]]
