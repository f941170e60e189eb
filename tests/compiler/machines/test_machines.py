import pickle
import subprocess
import sys

import pytest
from iced_x86 import Decoder

from roundsmith.compiler.machines import builtin_machines, load_machine
from roundsmith.dsl.diagnostics import InputError


def decode(code):
    return Decoder(32, bytes.fromhex(code)).decode()


@pytest.mark.parametrize(
    ("code", "ports", "latency"),
    [
        ("01d8", "p0/p1", 1),  # add eax, ebx
        ("0306", "p2 p0/p1", 4),  # add eax, [esi]
        ("0106", "p2 p0/p1 p4 p3", 4),  # add [esi], eax
        ("8906", "p4 p3", 1),  # mov [esi], eax
        ("0fb606", "p2", 3),  # movzx eax, byte [esi]
        ("d3c0", "p0", 1),  # rol eax, cl
        ("8d0500100000", "p0", 3),  # lea eax, [0x1000]
        ("0fafc3", "p0", 4),  # imul eax, ebx
        ("50", "p4 p3 p0/p1", 1),  # push eax
        ("58", "p2 p0/p1", 3),  # pop eax
        ("0f73d008", "p1", 1),  # psrlq mm0, 8
        ("f3a5", "p2 p4 p3", 3),  # rep movsd
    ],
)
def test_pentium2_gives_fogs_uops(code, ports, latency):
    machine = load_machine("pentium2")
    timing = machine.timing(decode(code))
    assert " ".join("/".join(machine.port_names(uop.ports)) for uop in timing.uops) == ports
    assert (timing.latency, timing.guessed) == (latency, False)


def test_an_instruction_with_no_rule_is_marked_as_guessed():
    assert load_machine("pentium2").timing(decode("d9fe")).guessed  # fsin


@pytest.mark.parametrize(
    ("code", "machines"),
    [
        ("0f44c3", {"pentiumpro", "pentium2", "pentium4"}),  # cmove
        ("0fefc1", {"pentium2", "pentium4"}),  # pxor
        ("0f70c100", {"pentium4"}),  # pshufw
    ],
)
def test_instruction_sets(code, machines):
    names = ("pentium", "pentiumpro", "pentium2", "pentium4")
    assert {name for name in names if load_machine(name).supports(decode(code))} == machines


@pytest.mark.parametrize("name", builtin_machines())
def test_both_ends_of_every_parameter_load(name):
    machine = load_machine(name)
    assert machine.sources
    for end in ("low", "high"):
        ends = {key: getattr(parameter, end) for key, parameter in machine.parameters.items()}
        assert {key: p.value for key, p in machine.with_parameters(**ends).parameters.items()} == ends


def test_a_parameter_reaches_the_rules_that_name_it():
    machine = load_machine("pentium2")
    bswap = decode("0fc8")
    assert machine.with_parameters(second_uop_latency=2).timing(bswap).latency == 3
    assert machine.timing(bswap).latency == 2


def test_a_file_extends_a_built_in_machine(tmp_path):
    path = tmp_path / "wide.toml"
    path.write_text(
        'format = 1\nextends = "pentium2"\nports.p5 = ["alu"]\npipeline.window = 64\n'
        '[[instructions]]\nmnemonics = "rol"\nuops = ["alu"]\n'
    )
    machine = load_machine(path)
    assert (machine.name, machine.window, machine.issue_width) == ("wide", 64, 3)
    assert machine.port_names(machine.timing(decode("d3c0")).uops[0].ports) == ("p0", "p1", "p5")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"windw": 8}, "did you mean 'window'"),
        ({"window": 0}, "from 1 to 1023"),
        ({"line_bytes": 48}, "16, 32"),
    ],
)
def test_a_bad_override_is_refused(change, message):
    with pytest.raises(InputError, match=message):
        load_machine("pentium2").with_parameters(**change)


def test_a_machine_can_go_to_another_process():
    machine = pickle.loads(pickle.dumps(load_machine("pentium2").with_parameters(window=20)))
    assert machine.with_parameters(load_latency=4).window == 20


def test_loading_a_machine_imports_nothing_heavy():
    program = (
        "import sys; import roundsmith.compiler.simulator; from roundsmith.compiler.machines import *;"
        "load_machine('pentium2'); print(*{'numba', 'numpy', 'unicorn'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == ""
