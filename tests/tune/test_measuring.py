import shutil
from dataclasses import replace

import calls
import pytest
from tools import missing

from roundsmith.build import build, load_spec
from roundsmith.dsl.interpreter import Interpreter
from roundsmith.dsl.loader import locate
from roundsmith.options import Options
from roundsmith.run import CannotRun
from roundsmith.tune import search as tuning

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("search")]

SMALL = Options(emit="obj", defines={"rounds": 2, "key_bits": 128})


@pytest.fixture
def spec(tmp_path):
    return load_spec(shutil.copy(locate("rc5"), tmp_path / "mine.cipher"), SMALL)


def rebuilt(spec, result, options):
    spec.path.with_name(f"mine.{options.target}.tuning").write_text(result.decisions.text())
    return build(spec, options)


def measured(spec, options):
    try:
        return tuning.tune(spec, options, 500, measure=True)
    except CannotRun:
        missing(f"a CPU that runs {options.target} code")


def test_the_host_chooses_and_a_build_replays_its_choice(spec, monkeypatch):
    """The clock is a stand-in, which likes three blocks at a time."""
    options, timed = replace(SMALL, target="skylake-32"), []

    def clock(watch, function, key_bits):
        timed.append(watch.artifact)
        return 10 + abs(watch.artifact.widest_step - 3)

    monkeypatch.setattr(tuning, "quick_cycles", clock)
    result = measured(spec, options)
    assert {artifact.widest_step for artifact in timed} >= {1, 2, 3, 4}
    assert [(choice.function, choice.width, choice.after) for choice in result.choices] == [
        ("Enc", 3, 10),
        ("Dec", 3, 10),
    ]
    assert rebuilt(spec, result, options).artifact.widest_step == 3


def test_vector_code_is_timed_and_keeps_its_width(spec, monkeypatch):
    # Numba would compile the search again for these registers.
    monkeypatch.setattr(tuning, "is_searched", lambda kernel: False)
    options = replace(SMALL, target="avx2")
    result = measured(spec, options)
    assert [choice.function for choice in result.choices] == ["Enc_lanes", "Dec_lanes"]
    assert all(choice.after > 0 for choice in result.choices)
    built, key, blocks = rebuilt(spec, result, options), bytes(range(16)), bytes(range(248)) * 2
    assert built.artifact.widest_step == 8 * max(choice.width for choice in result.choices)
    assert calls.encrypt(built.artifact, key, blocks) == Interpreter(spec.program).encrypt(key, blocks)


def test_a_rolled_kernel_keeps_its_width_though_no_loop_of_it_is_over_blocks(spec, monkeypatch):
    options = replace(SMALL, target="pentiumpro", defines={"rounds": 200, "key_bits": 128})
    spec = load_spec(shutil.copy(locate("rc6"), spec.path), options)
    monkeypatch.setattr(tuning, "is_searched", lambda kernel: False)
    result = tuning.tune(spec, replace(options, interleave=3), 1)
    assert [loop.blocks for loop in result.decisions.functions[0].loops] == [3, 0, 0]
    assert rebuilt(spec, result, options).artifact.widest_step == 3
