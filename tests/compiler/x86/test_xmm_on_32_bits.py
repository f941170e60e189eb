import calls
import pytest

from roundsmith.build import build
from roundsmith.dsl.interpreter import Interpreter
from roundsmith.options import Options

pytestmark = pytest.mark.slow

ENCRYPTING = {"defines": {"key_bits": 128}, "only": frozenset({"KS", "Enc"})}


@pytest.mark.parametrize(
    ("name", "target", "instruction"),
    [("serpent", "pentium4", "pslld xmm"), ("rijndael", "skylake-32", "aesenc xmm")],
)
def test_vectors_take_the_eight_registers_unless_mmx_is_off(name, target, instruction):
    text = build(name, Options(target, **ENCRYPTING)).artifact.content.decode()
    assert instruction in " ".join(text.split())
    assert not any(f"xmm{number}" in text for number in range(8, 16))
    built = build(name, Options(target, "obj", **ENCRYPTING))
    key, blocks = bytes(range(16)), bytes(range(16 * 13))
    assert calls.encrypt(built.artifact, key, blocks) == Interpreter(built.program).encrypt(key, blocks)
    plain = build(name, Options(target, mmx=False, constant_time=False, **ENCRYPTING))
    assert b"xmm" not in plain.artifact.content
