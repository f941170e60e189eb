"""A larger spec costs a build no more than its share."""

import gc
import tracemalloc

import pytest

from roundsmith.build import Spec, build
from roundsmith.dsl.loader import load_text
from roundsmith.options import Options

pytestmark = pytest.mark.slow


def peak_memory(words):
    text = f"""block cipher Wide
keys 32
state K: u32
schedule(key: u32le) {{ K = key }}
encrypt(block: u32le[{words}]) -> u32le[{words}] {{ return ((block + rotate_left(block, 1)) <<< 7) ^ K }}
"""
    spec = Spec(load_text(text, name="wide.cipher"))
    gc.collect()  # Empties the free lists, whose reuse is not traced.
    tracemalloc.start()
    try:
        build(spec, Options(interleave=1))
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_memory_grows_no_faster_than_the_block():
    peak_memory(4)  # Fills the caches.
    assert peak_memory(80) < 5 * peak_memory(20)
