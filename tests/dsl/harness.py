"""Small specs around a piece of code, and the results of running them."""

import re

import pytest

from roundsmith.dsl.diagnostics import SpecError
from roundsmith.dsl.interpreter import Interpreter
from roundsmith.dsl.loader import BUILTIN_FOLDER, load_text

from .auditor import audit

BLOCK = bytes([1, 2, 3, 250])
KEY = bytes([10, 20, 30, 40])


def block_spec(body="", top="", schedule=""):
    """`body` may change `x`, a copy of the block. `K` is the key."""
    return (
        f"block cipher Toy\nkeys 32\nstate K: u8[4]\n{top}\n"
        f"schedule(key: u8[4]) {{\nK = key\n{schedule}\n}}\n"
        f"encrypt(block: u8[4]) -> u8[4] {{\nvar x = block\n{body}\nreturn x\n}}\n"
    )


def encrypted(text, key=KEY, block=BLOCK, defines=None):
    """Also audits the checked tree, so every test of a form is a test of its soundness."""
    program = load_text(text, defines)
    output = Interpreter(program).encrypt(key, block)
    assert audit(program, key, block) == output
    return list(output)


def run(body="", top="", schedule=""):
    return encrypted(block_spec(body, top, schedule))


def errors(text, defines=None):
    with pytest.raises(SpecError) as caught:
        load_text(text, defines)
    found = caught.value.diagnostics
    assert found and all(each.cause and each.fix and not each.place.source.is_library for each in found)
    return found


def library_names():
    """All but the functions that only make the library's tables."""
    text = "\n".join(path.read_text("utf-8") for path in (BUILTIN_FOLDER.parent / "std").glob("*.cipher"))
    return set(re.findall(r"^(?:fn|const) (\w+)", text, re.MULTILINE)) - {"aes_powers", "aes_sbox_table"}


def only_error(text):
    (found,) = errors(text)
    return found


def with_fix(text, old=None, choice=0):
    """The spec after its first error's fix: some code that it offers, in place of `old` or what it marks."""
    found = errors(text)[0]
    code = re.findall(r"(?:write|or|make it) `([^`]*)`", found.fix)[choice]
    if old is not None:
        assert text.count(old) == 1
        return text.replace(old, code)
    return text[: found.place.offset] + code + text[found.place.offset + found.place.length :]
