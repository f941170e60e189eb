import json

import pytest

pytestmark = pytest.mark.slow


def traced(cli, arguments):
    status, out, _ = cli(f"trace {arguments} --json")
    assert status == 0
    return json.loads(out)


def steps(cli, arguments, entry="encrypt"):
    run = next(run for run in traced(cli, arguments)["runs"] if run["entry"] == entry)
    return [(step["label"], step["values"]) for step in run["steps"]]


def test_the_example_of_fips_197(cli):
    out = cli("trace aes --key 2b7e151628aed2a6abf7158809cf4f3c --block 3243f6a8885a308d313198a2e0370734").out
    rows = [line.split() for line in out.splitlines()]
    assert ["round_key[10]", "d014f9a8c9ee2589e13f0cc8b6630ca6"] in rows
    assert ["round", "1", "a49c7ff2689f352b6b5bea43026a5049"] in rows
    assert ["ciphertext", "3925841d02dc09fbdc118597196a0b32"] in rows


def test_the_example_of_fips_180(cli):
    rounds = dict(steps(cli, "sha1 --message 616263", "compress"))
    assert " ".join(rounds["round 1"].values()) == "0116fc33 67452301 7bf36ae2 98badcfe 10325476"


@pytest.mark.parametrize(
    "spec", ["rc6", "rc6 --decrypt", "tdes", "chacha20", "phelix", "mag", "sha256 --lines"]
)
def test_watching_changes_no_answer(cli, spec):
    found = traced(cli, spec)
    assert found["outputs"] == found["expected"]
    assert any(run["steps"] for run in found["runs"])
    assert "This agrees with the vector" in cli(f"trace {spec}").out


def test_without_sections_it_shows_trips_and_without_loops_statements(cli, toy):
    values = [values for _, values in steps(cli, "toy.cipher")]
    assert values[0] == {"a": "00000000", "b": "00000001"}
    toy.write_text(
        toy.read_text().replace("_ in", "i in").replace("section round { a", "a").replace("} }", "}")
    )
    assert steps(cli, "toy.cipher") == list(zip(["i = 0", "i = 1", "i = 2"], values, strict=True))
    toy.write_text(toy.read_text().replace("for i in 0..rounds {", "if true {"))
    assert steps(cli, "toy.cipher")[-1] == ("line 9", values[0])
    assert "DIFFERS from the vector at toy.cipher:12" in cli("trace toy.cipher").out


def test_a_small_function_shows_every_call(cli, toy):
    text = toy.read_text().replace("(b + K)", "u32(f(u8(K)))")
    toy.write_text(text + "fn f(x: u8) -> u8 { section inner { return x + 1 } }")
    inner = [values for label, values in steps(cli, "toy.cipher") if label.startswith("inner")]
    assert inner == [{"return": "02"}] * 3


def test_setup_is_stepped_through_on_request(cli):
    assert steps(cli, "toy.cipher", "schedule") == []
    assert steps(cli, "toy.cipher --setup", "schedule") == [("line 6", {"K": "00000001"})]
    assert len(steps(cli, "toy.cipher -D rounds=5")) == 5


def test_a_large_array_shows_what_changed(cli, toy):
    toy.write_text(
        "stream cipher S\nkeys 8\nstate T: u32[256]\nschedule(key: u8) { T[0] = u32(key) }\n"
        "keystream() -> u32le {\nsection update { T[7] += T[0] }\nreturn T[7]\n}"
    )
    out = cli("trace toy.cipher --key 05").out
    assert "update  T[7]=00000005" in out
    assert "--setup shows all of T" in out


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("toy.cipher --key 0", "two for each byte"),
        ("toy.cipher --key 00", "8 bits; give 32"),
        ("toy.cipher --block 00", "blocks of 8"),
        ("toy.cipher --iv 00", "takes none"),
        ("toy.cipher --decrypt", "no `decrypt`"),
        ("chacha20 --iv 00", "give 96"),
        ("sha1 --key 00", "takes none"),
    ],
)
def test_bad_input(cli, arguments, said):
    status, out, err = cli(f"trace {arguments}")
    assert (status, out) == (2, "")
    assert said in err


@pytest.mark.parametrize(
    ("body", "row"),
    [
        ("var key = key[0] <<< 4; key += 1; W[i] = key & 0", ["00000011"]),
        ("let t = key[0] + 1; W[i] = 0", ["00000002"]),
        ("W[i] = 0", ["(no", "change)"]),
    ],
)
def test_a_trip_shows_the_variables_of_its_loop_and_is_never_bare(cli, toy, body, row):
    loop = f"{{ K = key[0]; for i in 0..9 {{ {body} }} }}\nstate W: u32[9]"
    toy.write_text(toy.read_text().replace("{ K = key[0] }", loop))
    assert ["i", "=", "1", *row] in [
        line.split() for line in cli("trace toy.cipher --setup").out.splitlines()
    ]
