"""Builds the referee and the entrants of the race. A product is kept under the hash of what made it."""

import functools
import hashlib
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from pages import ROOT
from race_libraries import CACHE, NEWEST, NEWEST_PACKAGES

from roundsmith import run
from roundsmith.build import build
from roundsmith.compiler.machines import load_machine
from roundsmith.dsl.signature import usual_bits
from roundsmith.options import Options
from roundsmith.run.tools.programs import run_tool

SOURCES = Path(__file__).with_name("race_sources")

_TIMED_EXPORTS = frozenset(
    {"Supported", "KS", "IV", "Enc", "CTR", "CBCEnc", "Seal", "Init", "Update", "Final"}
)


def kept(name, key, make):
    """The path of the bytes that `make` gives, which is called only if `key` is new."""
    path = CACHE / f"{name}-{hashlib.sha256(repr(key).encode()).hexdigest()[:16]}"
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=CACHE, delete=False) as draft:
            try:
                draft.write(make())
            except BaseException:
                os.unlink(draft.name)
                raise
        os.chmod(draft.name, 0o755)
        os.replace(draft.name, path)
    return path


@functools.cache
def version_of(compiler):
    return subprocess.run(
        [compiler, "-dumpversion"], capture_output=True, text=True, check=True
    ).stdout.strip()


def compiled(name, command, files):
    key = (command, version_of(command[0]), NEWEST.exists(), sorted(files.items()))
    return kept(name, key, lambda: run_tool(command, files))


def _sources(*names):
    return {name: (SOURCES / name).read_bytes() for name in ("entrant.h", *names)}


def referee(bits):
    return compiled("referee", ["gcc", f"-m{bits}", "-O2", "referee.c", "-ldl"], _sources("referee.c"))


def library_entrant(library):
    compiler = "g++" if library.source.endswith(".cpp") else "gcc"
    command = [compiler, "-O2", "-shared", "-fPIC", "-w", library.source, *library.flags]
    return compiled(Path(library.source).stem, command, _sources(library.source))


def has_newest():
    """Installs conda-forge's libraries first if it can."""
    if not NEWEST.exists() and shutil.which("micromamba"):
        print(f"Installing {', '.join(NEWEST_PACKAGES)} with micromamba in {NEWEST}", file=sys.stderr)
        command = ["micromamba", "create", "-q", "-y", "-p", NEWEST, "-c", "conda-forge", *NEWEST_PACKAGES]
        subprocess.run(command, stdout=subprocess.DEVNULL)
    return NEWEST.exists()


@functools.cache
def _compiler_digest():
    paths = [path for folder in ("dsl", "compiler", "backends") for path in (ROOT / folder).rglob("*")]
    digest = hashlib.sha256()
    for path in sorted([*paths, ROOT / "roundsmith" / "build.py", *Path().glob("*.tuning")]):
        if path.is_file() and "__pycache__" not in path.parts:
            digest.update(path.read_bytes())
    return digest.hexdigest()


def artifact(cipher, target, emit, modes=()):
    only = _TIMED_EXPORTS if emit == "nasm" else None
    interleave = 1 if emit == "c" and target.endswith("-32") else None
    options = Options(target=target, emit=emit, prefix="xx", interleave=interleave, only=only, modes=modes)
    key = (_compiler_digest(), cipher, target, emit, modes)
    path = kept(f"{cipher}-{target}-{emit}", key, lambda: pickle.dumps(build(cipher, options).artifact))
    return pickle.loads(path.read_bytes())


def kernel_entrant(kernel, mode, compiler=None, flags=()):
    """`compiler` and `flags` are for C. 32-bit code is not made PIC, which would cost a register."""
    signature, width = kernel.signature, f"-m{kernel.bits}"
    if compiler:
        position = "-fPIC" if kernel.bits == 64 else "-fno-pic"
        command = [compiler, width, *flags, position, "-fvisibility=hidden", "-c", f"{kernel.stem}.c"]
        obj = compiled(f"{kernel.stem}-{compiler}", command, kernel.files).read_bytes()
    else:
        obj = kept(f"{kernel.stem}-assembled", kernel.content, lambda: run.to_object(kernel)).read_bytes()
    command = ["gcc", width, "-O2", "-shared", "-fPIC", "-Wl,-Bsymbolic,-z,notext", "kernel.c", "kernel.o"]
    command.append(f"-DRUNS_{mode.name}")
    if signature.kind == "stream":
        lengths = signature.iv_bits[key_bits(signature)]
        command.append(f"-DIV_BITS={96 if 96 in lengths else usual_bits(lengths)}")
    return compiled(
        kernel.stem, command, _sources("kernel.c") | {"kernel.h": kernel.header.encode(), "kernel.o": obj}
    )


def key_bits(signature):
    """The libraries all have 256-bit keys for their bare stream ciphers."""
    if signature.kind == "stream" and not signature.tag_bytes:
        return max(signature.key_bits)
    return usual_bits(signature.key_bits) if signature.key_bits else 0


def compiler_flags(target):
    """A target that is narrower than this CPU is held to its own instructions."""
    machine = load_machine(target)
    if machine.bits == 32:
        return ("-O3",)
    if machine.cpuid_features == load_machine("native").cpuid_features:
        return ("-O3", "-march=native")
    return ("-O3", f"-march={machine.llvm_cpu}", "-mtune=native")
