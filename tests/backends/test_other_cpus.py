"""C and LLVM IR give the interpreter's bytes on other CPUs. ROUNDSMITH_CIPHERS=all tries every built-in."""

import functools
import os
import random
import re
import subprocess
from pathlib import Path

import pytest
from builds import write_files
from differential import STRICT_C
from tools import need

from roundsmith import run
from roundsmith.build import Spec, build
from roundsmith.dsl.diagnostics import InputError
from roundsmith.dsl.interpreter import Interpreter
from roundsmith.dsl.loader import builtin_names, load
from roundsmith.options import Options

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("other CPUs")]

SAMPLE = ["mars", "salsa20", "sha1", "ascon-aead128"]
CIPHERS = builtin_names() if os.environ.get("ROUNDSMITH_CIPHERS") == "all" else SAMPLE
QEMU = {
    "armv7ve-linux-gnueabihf": "qemu-arm",
    "aarch64-linux-gnu": "qemu-aarch64",
    "alpha-linux-gnu": "qemu-alpha",
    "powerpc-linux-gnu": "qemu-ppc",
    "aarch64_be-linux-gnu": "qemu-aarch64_be",
    "powerpc64le-linux-gnu": "qemu-ppc64le",
}
FOR_C = list(QEMU)[:4]
FOR_LLVM = [triple for triple in QEMU if "alpha" not in triple]


def compiler_for(triple):
    if "alpha" not in triple:
        need("ld.lld")
        return [need("clang"), f"--target={triple}", "-fuse-ld=lld"]
    return [need(f"{triple}-gcc")]


@functools.cache
def spec_of(name):
    program = load(name)
    if len(program.variants) > 1:
        program = load(name, {"key_bits": 8 * len(program.vectors[0].key)})
    return Spec(program)


def modes_of(name):
    signature = spec_of(name).program.signature
    return ("ctr",) if signature.kind == "block" and not signature.tweak_bytes else ()


def unaligned(data):
    return '"\\0' + "".join(f"\\x{byte:02x}" for byte in data) + '" + 1'


def steps_of(program):
    """Statements of C, each with the bytes that it must print."""
    signature, model, rng = program.signature, Interpreter(program), random.Random(0)
    key, iv, size = program.vectors[0].key, program.vectors[0].iv, signature.block_bytes
    text = rng.randbytes(3 * size + 5 * (signature.family != "block"))
    if signature.kind == "permutation":
        yield f"for (int i = 0; i < {len(text)}; i++) out[i] = ({unaligned(text)})[i];", b""
        yield f"xxPermute(out, 3); show(out, {len(text)});", model.encrypt(b"", text)
        return
    if signature.family == "hash":
        yield f"xxKS({unaligned(key)}, {8 * len(key)}, ekey);" if signature.key_bits else "xxInit(ekey);", b""
        for piece in (text[:3], text[3:]):
            yield f"xxUpdate({unaligned(piece)}, {len(piece)}, ekey);", b""
        yield (
            f"xxSqueeze(ekey, out, {signature.ending_bytes});"
            if signature.squeeze_bytes
            else "xxFinal(ekey, out);",
            b"",
        )
        yield f"show(out, {signature.ending_bytes});", model.digest(text, key)
        return
    yield f"show_result(xxKS({unaligned(key)}, 1, ekey));", b"\xff"
    yield f"show_result(xxKS({unaligned(key)}, {8 * len(key)}, ekey));", b"\0"
    if signature.tweak_bytes:
        yield f"xxEnc({unaligned(text)}, 3, ekey, out, {unaligned(3 * iv)});", b""
        yield f"show(out, {len(text)});", model.encrypt(key, text, 3 * iv)
        return
    if signature.kind == "block":
        yield f"unsigned char ctr[{size}] = {{0}}; uint32_t used = 0;", b""
        counted, _ = model.in_mode("ctr", key, bytes(size), text)
        for piece in (slice(3), slice(3, None)):
            call = f"xxCTR({unaligned(text[piece])}, {len(text[piece])}, ekey, out, ctr, &used);"
            yield (
                f"{call} show(out, {len(text[piece])}); show_result(used != {piece.stop or 0});",
                counted[piece] + b"\0",
            )
        yield f"xxEnc({unaligned(text)}, 3, ekey, out); show(out, {len(text)});", model.encrypt(key, text)
        if signature.decrypts:
            yield f"xxDec(out, 3, ekey, out); show(out, {len(text)});", text
        return
    encrypted, tag = model.stream(key, iv, text)
    yield f"show_result(xxIV({unaligned(iv)}, {8 * len(iv)}, ekey));", b"\0"
    for piece in (slice(3), slice(3, None)):
        count = len(text[piece])
        yield f"xxEnc({unaligned(text[piece])}, {count}, ekey, out); show(out, {count});", encrypted[piece]
    if tag:
        yield f"xxTag(ekey, out); show(out, {len(tag)});", tag
        sealing = (
            f"ekey, {unaligned(iv)}, {len(iv)}, 0, 0, {unaligned(text)}, {len(text)}, out, out + {len(text)}"
        )
        yield f"show_result(xxSeal({sealing})); show(out, {len(text + tag)});", b"\0" + encrypted + tag
    if signature.can_seek:
        offset = 0x2_0000_0135 % (size << signature.counter_bits - 1)
        yield f"show_result(xxSeek({offset}ull, ekey));", b"\0"
        yield (
            f"xxEnc({unaligned(text)}, 9, ekey, out); show(out, 9);",
            model.stream(key, iv, text[:9], b"", offset)[0],
        )


@functools.cache
def main_program(name):
    statements, answers = zip(*steps_of(spec_of(name).program), strict=True)
    lines = [
        f'#include "{name}.h"',
        f'#include "{Path(__file__).with_name("bare.h")}"',
        "#ifdef xx_EKEY_BYTES",
        "static unsigned char ekey[xx_EKEY_BYTES] __attribute__((aligned(xx_EKEY_ALIGN)));",
        "#endif",
        "static unsigned char room[4096];",
        "static void calls(void) { unsigned char *out = room + 1; show_result(!xxSupported());",
    ]
    return "\n".join([*lines, *statements, "}\n"]), b"\0" + b"".join(answers)


def assert_runs(name, triple, kernel, folder):
    source, expected = main_program(name)
    (folder / "main.c").write_text(source)
    flags = ["-O1", "-w", "-ffreestanding", "-fno-stack-protector", "-nostdlib", "-static"]
    subprocess.run([*compiler_for(triple), *flags, "main.c", kernel], cwd=folder, check=True)
    done = subprocess.run([need(QEMU[triple]), "a.out"], cwd=folder, capture_output=True, timeout=60)
    assert (done.returncode, done.stdout.hex()) == (0, expected.hex())


@functools.cache
def c_of(name):
    return build(spec_of(name), Options(emit="c", prefix="xx", modes=modes_of(name))).artifact


@pytest.mark.parametrize("triple", FOR_C)
@pytest.mark.parametrize("name", CIPHERS)
def test_c(name, triple, tmp_path):
    write_files(c_of(name), tmp_path)
    command = [word for word in compiler_for(triple) if "-fuse-ld" not in word]
    subprocess.run(
        [*command, "-O1", "-ffreestanding", *STRICT_C, "-c", f"{name}.c"], cwd=tmp_path, check=True
    )
    assert_runs(name, triple, f"{name}.o", tmp_path)


# Each needs a build of its own. A stream cipher's interface has the most that depends on the ABI.
@pytest.mark.parametrize(
    ("name", "triple"),
    [
        (name, triple)
        for name in CIPHERS
        for triple in (FOR_LLVM if name == "salsa20" else ["powerpc-linux-gnu"])
    ],
)
def test_llvm(name, triple, tmp_path):
    artifact = build(
        spec_of(name), Options(target="avx2", emit="llvm", prefix="xx", triple=triple, modes=modes_of(name))
    ).artifact
    assert b"x86" not in artifact.content and not re.search(rb' asm (sideeffect )?"[^"]', artifact.content)
    write_files(artifact, tmp_path)
    (tmp_path / "kernel.o").write_bytes(run.to_object(artifact))
    assert_runs(name, triple, "kernel.o", tmp_path)


@pytest.mark.parametrize(
    ("emit", "triple", "cause"),
    [
        ("c", "aarch64-linux-gnu", "only LLVM IR has one"),
        ("llvm", "alpha-linux-gnu", "no such architecture"),
        ("llvm", "avr", "pointers of 32 or 64 bits"),
        ("llvm", "", "no triple"),
        ("llvm", 'arm"\n', "no triple"),
    ],
)
def test_bad_triples(emit, triple, cause):
    with pytest.raises(InputError, match=cause):
        build(spec_of("salsa20"), Options(emit=emit, triple=triple))
