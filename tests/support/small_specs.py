"""Ciphers that compile in a moment, for tests of what surrounds a kernel."""

import contextlib
import tempfile
from pathlib import Path

from roundsmith.build import Spec
from roundsmith.cli.new import new
from roundsmith.dsl.loader import load_text


def small_block_cipher(word="u32le", count=4, rounds=3, more="", has_table=False):
    """Of additions, rotations and xors. `more` ends the key schedule."""
    plain = word.removesuffix("le").removesuffix("be")
    mixed = f"x[(i + 1) % {count}]" if count > 1 else "K[1]"
    mixed = f"T[{mixed} & 15]" if has_table else mixed
    text = f"""
block cipher Toy
keys 64
const T = [u32(i*i + 1) * 0x9E3779B9 for i in 0..16]
state K: {plain}[2]
schedule(key: u64le) {{
    for i in 0..2 {{ K[i] = {plain}((key <<< (29*i)) & {(1 << min(64, int(plain[1:]))) - 1}) }}
    {more}
}}
encrypt(block: {word}[{count}]) -> {word}[{count}] {{
    var x = block
    for i in 0..{rounds * count} {{ x[i % {count}] = ((x[i % {count}] + K[i % 2]) <<< 3) ^ {mixed} }}
    return x
}}
decrypt(block: {word}[{count}]) -> {word}[{count}] {{
    var x = block
    for j in 0..{rounds * count} {{
        let i = {rounds * count - 1} - j
        x[i % {count}] = ((x[i % {count}] ^ {mixed}) >>> 3) - K[i % 2]
    }}
    return x
}}
"""
    return Spec(load_text(text, name="toy.cipher"))


def small_starter(kind):
    """What `roundsmith new` writes."""
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        new("toy", kind)
        return Spec(load_text(Path("toy.cipher").read_text("utf-8"), name="toy.cipher"))
