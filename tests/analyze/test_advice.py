"""Each piece of advice, on a spec that has its fault and on one that does not."""

import json
import re
from dataclasses import replace

import pytest

from roundsmith.analyze.review import review_of
from roundsmith.analyze.text import analysis_text, review_text
from roundsmith.build import Spec
from roundsmith.dsl.loader import load_text
from roundsmith.options import Options

pytestmark = pytest.mark.slow


def block(words, *lines, before=""):
    """The lines start at line 6."""
    body = "\n".join(lines)
    return (
        f"block cipher T\nkeys 32\nstate K: u32; {before}\nschedule(key: u32le) {{ K = key }}\n"
        f"encrypt(b: {words}) -> {words} {{ var x = b\n{body}\nreturn x }}"
    )


def stream(result, output):
    return (
        "stream cipher T\nkeys 32\nstate s: u32\nschedule(key: u32le) { s = key }\n"
        f"keystream() -> {result} {{\nfor _ in 0..8 {{ s = s * s + 1 }}\nreturn {output}\n}}"
    )


def reviewed(text, **options):
    return review_of(Spec(load_text(text)), Options(interleave=1, constant_time=False, **options))


def item(review, kind):
    return next((each for each in review.advice if each.kind == kind), None)


def lines(advice):
    return [cited.line for cited in advice.lines]


def test_a_chain_of_products_waits_and_rotates_crowd_a_port():
    chain = reviewed(block("u32le", "x ^= K", "for _ in 0..100 { x *= x }"))
    advice = item(chain, "critical path")
    # A product takes 4 cycles, and one can start each cycle.
    assert advice.cycles == pytest.approx(chain.analysis.cycles_per_block - 100, abs=6)
    assert (lines(advice), item(chain, "port"), item(chain, "registers")) == ([7], None, None)
    assert sum(chain.trip.longest_chain().values()) == pytest.approx(400, abs=8)

    spread = reviewed(block("u32le[3]", "x ^= K", "for i in 1..30 { x = ((x <<< i) * 3) <<< 1 }"))
    advice = item(spread, "port")
    assert advice.finding.startswith("p0 is busy")
    assert lines(advice) == [7]
    assert 0 < advice.cycles <= spread.analysis.cycles_per_block - spread.analysis.bounds["issue width"]


@pytest.mark.parametrize("mmx", [True, False])
def test_sixteen_live_words_spill(mmx):
    review = reviewed(
        block("u32le[16]", "for i in 0..96 { x[i % 16] += x[(i + 5) % 16] ^ x[(i + 11) % 16] }"), mmx=mmx
    )
    advice = item(review, "registers")
    assert review.trip.most_live() >= 16 > review.trip.most_live(["general"])
    assert lines(advice) == [6]
    assert 0.2 < advice.cycles / review.analysis.cycles_per_block < 0.8
    assert "spec.cipher:6  for i in 0..96" in review_text(review)
    assert json.loads(json.dumps(review.as_json()))["advice"][0]["cycles"] == review.advice[0].cycles


def test_small_words_cost_about_what_whole_ones_save():
    rounds = "for i in 0..40 { x += x <<< 3 }"
    small, whole = (reviewed(block(words, rounds)) for words in ("u8[4]", "u32le"))
    advice, saved = (
        item(small, "small words"),
        small.analysis.cycles_per_block - whole.analysis.cycles_per_block,
    )
    assert (lines(advice), item(whole, "small words")) == ([6], None)
    assert advice.cycles == pytest.approx(saved, rel=0.3)


def test_bytes_that_the_compiler_fuses_are_no_small_words():
    assert item(reviewed(block("u8[16]", "for _ in 0..3 { x = aes_round(x, b) }")), "small words") is None


def test_discarded_output():
    review = reviewed(stream("u8", "u8(s >> 9)"))
    advice = item(review, "discarded output")
    assert (advice.cycles, lines(advice)) == (
        pytest.approx(0.75 * review.analysis.cycles_per_block, abs=0.1),
        [7],
    )
    assert item(reviewed(stream("u8[4]", "bytes_be(s)")), "discarded output") is None


def test_a_table_beyond_l1():
    def with_table(bits):
        table = f"const T = [u32(i * i * 0x9E3779B9 + i * 0x7F4A7C15) for i in 0..{1 << bits}]"
        return reviewed(
            block("u32le", "x ^= K", f"for _ in 0..8 {{ x += T[x >> {32 - bits}] }}", before=table)
        )

    large = with_table(14)
    advice, machine = item(large, "cache"), large.steady.subject.machine
    # A quarter of the table fits, so about 6 of the 8 look-ups miss.
    assert 0 < advice.cycles <= 8 * machine.pipeline.l2_latency
    assert (lines(advice), item(with_table(8), "cache")) == ([7], None)


@pytest.mark.parametrize(
    "choice",
    [
        "if x[0] < x[1] { x[0] = slow(x[0]) } else { x[0] = slow(x[1]) }",
        "if x[0] < x[1] { x[0] = slow(x[0]) }",
        "x[0] ^= if x[0] < x[1] { slow(x[1]) } else { 0 }",
    ],
)
@pytest.mark.parametrize("target", ["pentium", "pentium2"])
def test_an_if_on_data_runs_both_arms(choice, target):
    slow = "fn slow(a: u32) -> u32 { var b = a; for _ in 0..30 { b = b * b + K }; return b }"
    review = reviewed(block("u32le[2]", "x ^= K", choice, before=slow), target=target)
    advice = item(review, "both arms")
    assert lines(advice) == [7]
    assert 0.2 < advice.cycles / review.analysis.cycles_per_block < 0.6


@pytest.mark.parametrize(
    "line",
    [
        "for i in 0..30 { if i % 2 == 0 { x[0] *= x[1] } else { x[1] += x[0] } }",
        "for i in 0..30 { x = if x[0] < x[1] { [x[1], x[0]] } else { x }\nx[0] *= x[1] }",
        "for i in 0..30 { x[i % 2] ^= (x[0] * x[1]) & -(x[0] >> 31) }",
    ],
)
def test_an_if_that_wastes_nothing_is_not_named(line):
    assert item(reviewed(block("u32le[2]", line)), "both arms") is None


def test_interleaving_is_advised_only_where_it_helps():
    text = block("u32le", "x ^= K", "for _ in 0..100 { x *= x }")
    paired = review_of(Spec(load_text(text)), Options(interleave=2))
    said = re.search(r"--interleave 2 .* ([\d.]+) cycles", item(reviewed(text), "critical path").remedy)
    assert float(said[1]) == pytest.approx(paired.analysis.cycles_per_block, abs=0.1)
    for review in (paired, reviewed(stream("u32le", "s"))):
        assert "--interleave" not in item(review, "critical path").remedy


def test_one_of_anything_is_singular():
    analysis = reviewed(stream("u8", "u8(s >> 9)")).analysis
    spills = replace(analysis.spills, to_mmx=1, from_mmx=1, stack_stores=1.02, stack_loads=1)
    text = analysis_text(replace(analysis, spills=spills))
    assert "1 move in" in text and "1 store and 1 load a block" in text and "a block of 1 byte " in text


def test_the_critical_path_has_one_figure():
    review = reviewed(block("u32le", "for _ in 0..20 { x = x * x + K }"))
    bound = review.analysis.bounds["critical path"]
    assert abs(sum(review.trip.longest_chain().values()) - bound) > 1
    said = re.search(r"takes ([\d.]+) of a block's", item(review, "critical path").finding)
    assert float(said[1]) == pytest.approx(bound, abs=0.05)


def test_advice_points_to_no_file_that_the_wheel_lacks():
    review = reviewed(block("u32le", "for _ in 0..9 { if x < K { x = x * x + 1 } else { x = x * K * x } }"))
    assert "`T[u1(c)][i]`" in item(review, "both arms").remedy
    assert "docs/" not in review_text(review)
