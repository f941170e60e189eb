"""The Pentium II's loop over blocks: stretches that are fetched ahead, and one counter."""

import json
import random

import calls
import pytest

from roundsmith.build import build
from roundsmith.cli import main
from roundsmith.dsl.interpreter import Interpreter
from roundsmith.options import Options

SPEC = """block cipher Quick
keys 32
state k: u32
schedule(key: u32le) { k = key }
encrypt(block: u32le[4]) -> u32le[4] {
    let a, b, c, d = block
    return [b + k, c ^ a, d <<< 3, a]
}
"""
KEY = b"four"


@pytest.fixture
def spec(tmp_path):
    (path := tmp_path / "quick.cipher").write_text(SPEC)
    return path


def assert_right(built, counts):
    block, model = random.Random(0).randbytes(16 * 7), Interpreter(built.program)
    expected = model.encrypt(KEY, block)
    for count in counts:
        text, wanted = ((each * (count // 7 + 1))[: 16 * count] for each in (block, expected))
        assert calls.encrypt(built.artifact, KEY, text) == wanted, count


@pytest.mark.parametrize("interleave", [1, 2])
def test_texts_on_both_sides_of_a_stretch_are_right(spec, interleave):
    # Half of L1 is 512 blocks, and a stretch 128.
    built = build(spec, Options(emit="obj", interleave=interleave))
    assert_right(built, [1, 127, 128, 511, 512, 513, 639, 640, 641, 1025])


def test_a_tuning_file_without_the_optional_keys_still_gives_right_code(spec):
    with pytest.raises(SystemExit) as stop:
        main(["tune", str(spec), "--steps", "2000", "--jobs", "1"])
    assert stop.value.code == 0
    path = spec.with_name("quick.pentium2.tuning")
    document, new = json.loads(path.read_text()), build(spec, Options(emit="obj"))
    for function in document["functions"]:
        assert function.pop("one_counter")
        for loop in function["loops"]:
            loop.pop("mmx", None)
    path.write_text(json.dumps(document))
    old = build(spec, Options(emit="obj"))
    assert old.artifact.content != new.artifact.content
    assert_right(old, [1, 2, 3, 513])
    assert_right(new, [1, 2, 3, 513])
