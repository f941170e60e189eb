"""The assembly files in `generated/` are proved, for the shortest key."""

import pytest
from tools import ROOT, need

from roundsmith.build import load_spec
from roundsmith.cli.prove import to_prove
from roundsmith.options import Options
from roundsmith.prove import prove_artifact

pytestmark = pytest.mark.slow

FOLDER = ROOT / "generated"
NAMES = sorted(str(path.relative_to(FOLDER)) for path in FOLDER.rglob("*.asm"))


@pytest.mark.parametrize("name", NAMES)
def test_a_generated_file_is_proved(name):
    need("nasm")
    path = FOLDER / name
    target = "x86-64-any" if b"_ask_the_cpu:" in path.read_bytes() else "pentium2"
    spec = load_spec(path.stem, options := Options(target, constant_time=path.parent == FOLDER))
    artifact, layouts = to_prove(spec, options, str(path))
    key_bits = min(spec.program.signature.key_bits, default=None)
    # A slow host must not change the verdict.
    proof = prove_artifact(artifact, spec.program, layouts, key_bits=key_bits, seconds=3000)
    assert {claim.function for claim in proof.claims} == {artifact.prefix + x for x in artifact.exports}
    assert [claim for claim in proof.claims if claim.status != "proved"] == []
