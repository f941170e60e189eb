"""Small kernels written by hand, each with a Python model, and the means to break them."""

import functools
import struct
from dataclasses import replace
from pathlib import Path

from tools import missing, need

from roundsmith import run
from roundsmith.backends.artifact import Artifact
from roundsmith.dsl.signature import Signature, Vector
from roundsmith.run.engines import native
from roundsmith.run.tools.programs import run_tool
from roundsmith.run.tools.toolchain import runtime_file

MASK = 0xFFFF_FFFF
PENTIUM_MMX = frozenset({"INTEL8086", "INTEL186", "INTEL286", "INTEL386", "INTEL486", "CPUID", "MMX"})


def mix(h, x):
    h = (h ^ x) * 0x01000193 & MASK
    return h ^ h >> 15


def fold(h, data):
    return functools.reduce(mix, data, h)


class BlockModel:
    signature = Signature("Toy", "block", 8, (64, 128), limits={"aad": 0})
    ekey_bytes = 16
    addends = (0x9E3779B9, 0x7F4A7C15, 0xF39CC060)

    def encrypt(self, key, blocks, tweaks=b""):
        k, output = struct.unpack("<4I", key[:8] + key[-8:]), b""
        for a, b in struct.iter_unpack("<II", blocks):
            b ^= k[3]
            for i in range(3):
                a = (a + b & MASK) ^ k[i]
                b = ((b << 5 | b >> 27) + self.addends[i] & MASK) ^ a
            output += struct.pack("<II", a, b)
        return output

    def decrypt(self, key, blocks, tweaks=b""):
        k, output = struct.unpack("<4I", key[:8] + key[-8:]), b""
        for a, b in struct.iter_unpack("<II", blocks):
            for i in (2, 1, 0):
                b = (b ^ a) - self.addends[i] & MASK
                b = (b >> 5 | b << 27) & MASK
                a = (a ^ k[i]) - b & MASK
            output += struct.pack("<II", a, b ^ k[3])
        return output


class CounterModel:
    signature = Signature(
        "Toy",
        "stream",
        4,
        (64, 128),
        {64: (32, 64), 128: (32, 64)},
        counter_bits=32,
        limits={"message": 4 << 32, "aad": 0},
    )
    ekey_bytes = 24

    def stream(self, key, iv, plaintext, aad=b"", offset=0):
        nonce = fold(1, key + iv)
        assert offset + len(plaintext) <= 4 << 32
        keystream = (mix(mix(nonce, at >> 2), 0) >> 8 * (at & 3) & 255 for at in range(offset, 4 << 32))
        return bytes(a ^ b for a, b in zip(plaintext, keystream, strict=False)), b""


class TaggedModel:
    lengths = tuple(range(0, 129, 8))
    signature = Signature("Toy", "stream", 1, lengths, {bits: (bits,) for bits in lengths}, tag_bytes=4)
    ekey_bytes = 16

    def stream(self, key, iv, plaintext, aad=b"", offset=0):
        h, output = fold(1, key + iv + aad), bytearray()
        for byte in plaintext:
            output.append(byte ^ h >> 8 & 255)
            h = mix(h, 256 + byte)
        return bytes(output), h.to_bytes(4, "little")


class HashModel:
    signature = Signature("Toy", "hash", 16, digest_bytes=4, limits={"aad": 0})
    ekey_bytes = 16

    def digest(self, message, key=b"", size=None):
        return mix(fold(1, message), len(message)).to_bytes(4, "little")


MODELS = {"block": BlockModel(), "counter": CounterModel(), "tagged": TaggedModel(), "hash": HashModel()}


def model_of(file):
    return MODELS[file.partition(".")[0]]


def toy(file, *edits):
    """The kernel in `file`, after each edit `(old, new)` has replaced the first `old`."""
    text = Path(__file__).with_name(file).read_text()
    for old, new in edits:
        assert old in text
        text = text.replace(old, new, 1)
    emit, model = "c" if file.endswith(".c") else "nasm", model_of(file)
    need("gcc" if emit == "c" else "nasm")
    return Artifact(
        emit=emit,
        stem="toy",
        prefix="toy",
        signature=model.signature,
        header="",
        content=text.encode(),
        ekey_bytes=model.ekey_bytes,
        ekey_align=8,
        target="toy-cpu",
        bits=32,
        cpuid_features=PENTIUM_MMX,
    )


def as_x86_64(artifact, *features):
    baseline = {"X64", "CMOV", "SSE", "SSE2"}
    return replace(artifact, bits=64, cpuid_features=artifact.cpuid_features | baseline | set(features))


def as_object(artifact):
    return replace(artifact, emit="obj", content=run.to_object(artifact))


def as_llvm(artifact):
    command = [need("clang"), "--target=i586-linux-gnu", "-O1", "-fno-pic", "-nostdlibinc", "-I.", "-S"]
    files = artifact.files | {"string.h": runtime_file("string.h")}
    return replace(artifact, emit="llvm", content=run_tool([*command, "-emit-llvm", "toy.c"], files))


def need_native():
    if not native.available():
        missing("a host that runs x86-32 programs")


def vectors_for(file):
    """Records made with the toy's model, since nobody has published any."""
    model, key, text = model_of(file), bytes(range(8)), bytes(range(16))
    if model.signature.kind == "block":
        return [Vector("toy:1", text, model.encrypt(key, text), key)]
    if model.signature.kind == "hash":
        return [Vector("toy:1", b"abc", model.digest(b"abc"))]
    aad = b"head" if model.signature.tag_bytes else b""
    ciphertext, tag = model.stream(key, key, text, aad)
    keystream, _ = model.stream(key, key, bytes(1010))
    excerpts = tuple((start, keystream[start : start + 10]) for start in (0, 5, 1000))
    return [
        Vector("toy:1", text, ciphertext, key, key, aad, tag),
        Vector("toy:2", b"", b"", key, key, excerpts=excerpts),
    ]
