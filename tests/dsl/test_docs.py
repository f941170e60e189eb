"""The examples, limits and names in the docs are those of the code."""

import re

import pytest
from tools import manual

from roundsmith.dsl import limits
from roundsmith.dsl.interpreter import Interpreter
from roundsmith.dsl.loader import load, load_text

from .harness import library_names

LANGUAGE, LIBRARY = manual("language"), manual("language", "The standard library")
KEY = bytes(range(16))


@pytest.fixture(scope="module")
def examples():
    programs = map(load_text, re.findall(r"```cipher\n(.*?)```", LANGUAGE, re.DOTALL))
    return {program.signature.name: Interpreter(program) for program in programs}


def test_rc6(examples):
    model = examples["RC6"]
    for vector in (*model.program.vectors, *load("rc6").vectors):
        assert model.encrypt(vector.key, vector.plaintext) == vector.ciphertext
        assert model.decrypt(vector.key, vector.ciphertext) == vector.plaintext


def test_toy(examples):
    assert examples["Toy"].stream(KEY, b"one ", bytes(8)) != examples["Toy"].stream(KEY, b"two ", bytes(8))


def test_import(examples):
    assert examples["TwoKeyDES"].encrypt(KEY, KEY) == Interpreter(load("tdes")).encrypt(KEY + KEY[:8], KEY)


def test_limits():
    stated = sorted(int(n.replace(",", "")) for n in re.findall(r"\| ([\d,]+) \|$", LANGUAGE, re.MULTILINE))
    assert stated == sorted(
        value
        for name, value in vars(limits).items()
        if re.fullmatch("[A-Z][A-Z_]+", name) and name != "WORD_BITS"
    )


def test_library_is_listed():
    first_cells = " ".join(re.findall(r"^\| (`.*?) \|", LIBRARY, re.MULTILINE))
    assert set(re.findall(r"`(\w+)", first_cells)) == library_names()
