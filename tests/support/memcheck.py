"""Runs a kernel under Valgrind's Memcheck, with every secret marked undefined."""

import re
import subprocess

import pytest
from tools import need

from roundsmith.run.engines.choice import obstacle
from roundsmith.run.tools.toolchain import x86_compiler

_PROGRAM = """
#include <valgrind/memcheck.h>
#include "{stem}.h"

extern char etext, edata;
static _Alignas(64) unsigned char ekey[{prefix}_EKEY_BYTES], secret[1 << 16], out[1 << 16];

__attribute__((force_align_arg_pointer)) void _start(void) {{
    for (unsigned i = 0, x = 1; i < sizeof secret; i++) secret[i] = (x = x * 69069 + 1) >> 24;
    VALGRIND_MAKE_MEM_UNDEFINED(secret, sizeof secret);
    if ({through_tables:d}) VALGRIND_MAKE_MEM_UNDEFINED(&etext, &edata - &etext);
    {calls}
    __asm__ volatile({leave});
}}
"""
_LEAVE = {32: '"int $0x80" :: "a"(1), "b"(0)', 64: '"syscall" :: "a"(60), "D"(0)'}
_REPORT = re.compile(r"== (Use of uninit|Conditional jump|Invalid|Process term).*\n==\d+== +at 0x([0-9A-F]+)")
_KINDS = {"Use of uninit": "address", "Conditional jump": "branch"}


def _calls(artifact):
    """Every key length, and enough lengths of data to reach the widest loop and each tail."""
    signature, size = artifact.signature, artifact.signature.block_bytes
    counts = [2 * artifact.widest_step - 1, artifact.widest_step + 1, 1]
    if signature.kind == "hash":
        for count in counts:
            yield from ("Init(ekey)", *[f"Update(secret, {count * size + size // 2 - 1}, ekey)"] * 2)
            yield "Final(ekey, out)"
    for bits in signature.key_bits:
        yield f"KS(secret, {bits}, ekey)"
        for count in counts if signature.kind == "block" else ():
            yield from (
                f"{name}(secret, {count}, ekey, out)" for name in ("Enc", "Dec")[: 1 + signature.decrypts]
            )
        if signature.kind == "block":
            yield f"KSEnc(secret, {bits}, ekey)"
            continue
        for name in ("Enc", "Dec"):
            yield f"IV(secret, {signature.iv_bits[bits][-1]}, ekey)"
            yield from ["AAD(secret, 37, ekey)"] * bool(signature.tag_bytes)
            yield from ["Seek(3, ekey)"] * bool(signature.counter_bits)
            yield from (f"{name}(secret, {count * size + 1}, ekey, out)" for count in counts)
            yield from ["Verify(ekey, secret)"] * bool(signature.tag_bytes)


def memcheck_leaks(built, folder, through_tables=False):
    """The kind of each complaint, with the offset of its instruction in the kernel.

    To Memcheck, an entry of a table is defined whatever its index was. `through_tables` marks the tables too.
    """
    artifact = built.as_object()
    if reason := obstacle("native", artifact):
        pytest.skip(reason)
    calls = "".join(f"{artifact.prefix}{call};\n" for call in _calls(artifact))
    program = _PROGRAM.format(
        stem=artifact.stem,
        prefix=artifact.prefix,
        calls=calls,
        leave=_LEAVE[artifact.bits],
        through_tables=through_tables,
    )
    for name, content in (artifact.files | {"main.c": program.encode()}).items():
        (folder / name).write_bytes(content)

    def output(*command):
        return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True)

    compiler = x86_compiler(need("gcc"), artifact.bits)
    need("valgrind")
    output(
        *compiler, "-O1", "-nostdlib", "-static", "-no-pie", "main.c", f"{artifact.stem}.o", "-o", "program"
    )
    address = re.search(
        rf"(\w+) T {artifact.prefix}Wipe$", output(need("nm"), "program").stdout, re.MULTILINE
    )
    start = int(address[1], 16) - built.compiled.assembly.starts["Wipe"]
    log = output("valgrind", "-q", "--error-limit=no", "--num-callers=1", "./program").stderr
    return {(_KINDS[kind], int(at, 16) - start) for kind, at in _REPORT.findall(log)}
