import functools
import itertools
import random
import re
from dataclasses import fields

import calls
import pytest
from tools import manual

from roundsmith.build import build, load_spec
from roundsmith.compiler.schedule.heuristics.builtin import BUILTIN
from roundsmith.compiler.schedule.heuristics.loader import heuristic_names
from roundsmith.compiler.schedule.heuristics.nodes import Operand
from roundsmith.compiler.schedule.heuristics.options import Eviction, Option
from roundsmith.compiler.schedule.heuristics.strategy import HOOKS, Strategy
from roundsmith.compiler.schedule.heuristics.view import Candidate, State
from roundsmith.dsl.diagnostics import InputError
from roundsmith.dsl.interpreter import Interpreter
from roundsmith.options import Options

PAGE = manual("scheduling", "Heuristics")
PICK, WITH_HOOK = re.findall(r"```python\n(.*?)```", PAGE, re.S)[:2]
FIRST = "def pick(ready, state):\n    return ready[0]\n"


@functools.cache
def spec():
    return load_spec("rc6", Options(defines={"rounds": 2, "key_bits": 128}))


def built_with(scheduler):
    options = Options(emit="obj", scheduler=scheduler, interleave=2, only=frozenset({"KS", "Enc"}))
    return build(spec(), options)


def code_of(built):
    return [i for code in built.compiled.functions["Enc"].kernels.values() for i in code]


def is_right(built):
    key, blocks = bytes(range(16)), bytes(range(80))
    return calls.encrypt(built.artifact, key, blocks) == Interpreter(built.program).encrypt(key, blocks)


def is_within(mnemonics, answers):
    for answer in answers:
        _, found, mnemonics = mnemonics.partition(" ".join(answer.mnemonics) or " ")
        if not found:
            return False
    return True


def public_names(kind):
    return [name for name in dir(kind) if not name.startswith("_")]


@pytest.fixture
def mine(tmp_path):
    def write(source):
        (path := tmp_path / "mine.py").write_text(source)
        return str(path)

    return write


def test_the_built_in_heuristics_all_differ_and_are_all_right():
    builds = [built_with(name) for name in BUILTIN]
    assert len({built.artifact.content for built in builds}) == len(BUILTIN)
    assert all(map(is_right, builds))


def test_the_example_of_the_docs_takes_its_parameter(mine):
    builds = [built_with(each) for each in ("source", mine(PICK), mine(PICK) + ":weight=-2")]
    assert len({built.artifact.content for built in builds}) == 3
    assert is_right(builds[1])


def test_a_seed_settles_the_code():
    first, again, other = (built_with(f"random:seed={seed}").artifact.content for seed in (1, 1, 2))
    assert first == again != other


def test_all_that_a_heuristic_can_see_is_documented_and_can_be_read():
    seen = []

    def pick(ready, state):
        seen.append({name: getattr(state, name) for name in public_names(State)})
        seen.extend({name: getattr(item, name) for name in public_names(Candidate)} for item in ready)
        return ready[-1]

    built_with(pick)
    names = [*public_names(State), *public_names(Candidate), *Operand._fields, *HOOKS]
    names += [field.name for field in (*fields(Option), *fields(Eviction)) if field.name[0] != "_"]
    assert [name for name in names if not re.search(rf"`{name}[`(]", PAGE)] == []
    assert any(item.get("mnemonic") == "imul" and item["ports"]["p0"] == 1 for item in seen)
    assert any(item.get("port_pressure", {}).get("p0") for item in seen)


def test_a_heuristic_can_walk_the_graph():
    def walk(start):
        seen, edge = set(start), list(start)
        while edge:
            op = edge.pop()
            new = {*op.successors, *op.predecessors} - seen
            seen |= new
            edge += new
        return seen

    picked, reached = [], []

    def pick(ready, state):
        if not state.scheduled:
            reached.append(walk(ready))
            picked.append(set())
        op = max(ready, key=lambda op: len(op.successors))
        assert not op.is_done
        assert all(other.is_done and op in other.successors for other in op.predecessors)
        assert all(not other.is_done and op in other.predecessors for other in op.successors)
        for operand in op.operands:
            assert operand.places
            assert op in operand.users
            assert set(operand.makers) <= set(op.predecessors)
        picked[-1].add(op)
        return op

    assert is_right(built_with(pick))
    assert picked == reached != []


def test_the_demand_on_the_ports_is_the_work_to_come():
    demands = []

    def pick(ready, state):
        demands.append((state.scheduled, state.port_demand, ready[0].ports))
        return ready[0]

    built_with(pick)
    for (_, before, ports), (scheduled, after, _) in itertools.pairwise(demands):
        if scheduled:
            # The first term of a sum may need no instruction.
            assert -1e-9 <= sum(before.values()) - sum(after.values()) <= sum(ports.values()) + 1e-9
            assert after["p2"] <= before["p2"]
    first, last = demands[0][1], demands[-1][1]
    # RC6 multiplies and rotates on p0 alone, so the µops that either ALU can take go to p1.
    assert first["p0"] >= first["p1"] > 10
    assert sum(last.values()) <= 2


def test_looking_ahead_foretells_the_next_state_and_changes_nothing():
    def summary(state):
        return state.time, state.uops, state.uops_left, state.live, [op.position for op in state.ready]

    foretold, found = [], []

    def pick(ready, state):
        if state.scheduled:
            found.append(summary(state))
        ahead = [state.after(op) for op in ready][0]  # noqa: RUF015
        if ahead.ready:
            foretold.append(summary(ahead))
        else:
            assert ahead.uops_left == 0
        return ready[0]

    assert built_with(pick).artifact.content == built_with("source").artifact.content
    assert foretold == found


def test_the_hook_of_the_docs_keeps_evictions_out_of_mmx(mine):
    def parks(built):
        return sum(instruction.note.startswith("park") for instruction in code_of(built))

    assert parks(built_with(mine(WITH_HOOK))) == 0 < parks(built_with("source"))


@pytest.mark.parametrize("hook", HOOKS)
def test_a_hook_is_obeyed_and_any_answer_is_right(hook):
    rng, passes = random.Random(0), {}

    def any_option(options, state):
        # Each allocation has a source of chance of its own.
        passes.setdefault(state.random, []).append(answer := rng.choice(options))
        return answer

    def built_asking(function):
        return built_with(Strategy(lambda ready, state: ready[0], **{hook: function}))

    built, plain = built_asking(any_option), built_with("source").artifact.content
    assert is_right(built)
    assert built.artifact.content != plain == built_asking(lambda options, state: options[0]).artifact.content
    for code in built.compiled.functions["Enc"].kernels.values():
        mnemonics = " ".join(instruction.mnemonic for instruction in code)
        assert any(is_within(mnemonics, answers) for answers in passes.values())


def test_an_installed_heuristic_is_found_by_its_name(tmp_path, monkeypatch):
    (tmp_path / "lab_plugin.py").write_text("def pick(ready, state, at=0):\n    return ready[at]\n")
    (tmp_path / "lab_broken.py").write_text("\nimport lab_absent\n")
    (info := tmp_path / "lab_plugin-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: lab_plugin\nVersion: 1\n")
    (info / "entry_points.txt").write_text(
        "[roundsmith.heuristics]\nwhole = lab_plugin\nbare = lab_plugin:pick\nbroken = lab_broken\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    assert {"whole", "bare"} < set(heuristic_names())
    source, whole, last = (built_with(name).artifact.content for name in ("source", "whole", "bare:at=-1"))
    assert source == whole != last
    with pytest.raises(InputError, match=r"lab_broken.py:2: error: ModuleNotFoundError"):
        built_with("broken")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def pick(ready, state):\n    return 1 // 0\n", r"mine.py:2: error: ZeroDivisionError"),
        ("\ndef pick(ready, state):\n    return 3\n", r"mine.py:2: error: `pick` returned 3"),
        ("def pick(ready):\n    return ready[0]\n", r"mine.py:1: error: TypeError"),
        ("\n\ndef pick(\n", r"mine.py:3: error: SyntaxError"),
        ("def choose(ready, state): ...\n", "no function `pick`"),
        ("def pick(ready, state):\n    state.critical_path = 0\n", r"mine.py:2: error: AttributeError"),
        ("def pick(ready, state):\n    state.after(0)\n", r"mine.py:2: error: ValueError: `after` takes"),
        ("def pick(ready, state):\n    return state.after(ready[0]).ready[0]\n", r"mine.py:1: .*not an item"),
        (FIRST + "def evict(options, state):\n    return 0\n", r"mine.py:3: error: `evict` returned 0"),
        (FIRST + "def select(options, state):\n    exit()\n", r"mine.py:4: error: SystemExit"),
    ],
)
def test_a_faulty_heuristic_is_blamed_at_its_own_line(mine, source, message):
    with pytest.raises(InputError, match=message):
        built_with(mine(source))


@pytest.mark.parametrize(
    ("scheduler", "message"),
    [
        ("balanced:move=1", "did you mean 'moves'"),
        ("balanced:moves=many", "like its default"),
        ("balanced:moves=nan", "like its default"),
        ("balanced:moves=1,2", "only `lab` sweeps"),
        ("beam:width=0", "1 or more"),
        ("random:seed=0.5", "whole number"),
        ("best", "no such heuristic"),
        ("absent.py", "cannot read"),
    ],
)
def test_a_bad_name_or_parameter_is_refused(scheduler, message):
    with pytest.raises(InputError, match=message):
        built_with(scheduler)
