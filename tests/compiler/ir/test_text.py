"""The IR prints, parses and verifies."""

import pytest
from ir_machine import Machine
from ir_parser import parse_module
from tools import manual

from roundsmith.compiler.ir.core import BrokenIR
from roundsmith.compiler.ir.text import print_module
from roundsmith.compiler.ir.verify import verify
from roundsmith.dsl.diagnostics import InputError

EVERYTHING = """table @T u8 0x1 0x2

function twice
  block %0:u32
    %1:u32 = shl %0 1:u32
  yield %1

function main exported hot
  buffer @$spare 8
  block %0:ptr %1:u32&0x1
    %2:u8&0x3 = load @T %1 [T 0 1 1]
    %3:u32 = field %2 [0 2]
    %4:u1 = lt %3 0x12345:u32
    %5:none = loop %3 %0 [independent]
      block %6:u32 %7:ptr
        %8:none = store %7 %6 [data -4 0 4]
        %9:ptr = advance %7 4:u32
        %10:u32 = call %6 [twice]
      yield %4 %10 %9
    %11:u32 = result %5 [0]
    %12:none = if %4
      block
        %13:u32 = bswap %11
      yield %13
      block
        %14:none = wide_mul %11 %3
        %15:u32 = result %14 [1]
      yield %15
    %16:u32 = result %12 [0]
    %17:u32 = select %4 %16 %3
    %18:none = store @$spare %17 [$spare 4 0 4]
  yield %17
"""


def test_what_is_parsed_prints_the_same():
    module = parse_module(EVERYTHING)
    verify(module)
    assert print_module(module) == EVERYTHING


@pytest.mark.parametrize(
    ("good", "bad"),
    [
        ("select %4 %16 %3", "select %4 %13 %3"),
        ("yield %17", "yield %6"),
        ("yield %13", "yield %2"),
        ("yield %4 %10 %9", "yield %4 %10"),
        ("yield %4 %10 %9", "yield"),
        ("lt %3 0x12345:u32", "lt %3 5:u8"),
        ("lt %3 0x12345:u32", "lt %2 0x100:u8"),
        ("shl %0 1:u32", "shl %0 1:u8"),
        ("shl %0 1:u32", "frobnicate %0"),
        ("field %2 [0 2]", "field %2 [7 2]"),
        ("field %2 [0 2]", "field %2"),
        ("load @T %1", "load @U %1"),
        ("load @T %1", "load @T"),
        ("store %7 %6 [data -4 0 4]", "store @T %6 [T 0 0 1]"),
        ("store @$spare", "store @$other"),
        ("advance %7 4:u32", "advance %6 4:u32"),
        ("call %6 [twice]", "call %7 [twice]"),
        ("call %6 [twice]", "call %6 [thrice]"),
        ("result %5 [0]", "result %5 [1]"),
        ("result %5 [0]", "result %3 [0]"),
        ("result %14 [1]", "result %14 [2]"),
        ("wide_mul %11 %3", "wide_mul %11 %2"),
        ("wide_mul %11 %3", "wide_add %11 %3"),
        ("if %4", "if %0"),
        ("bswap %11", "bswap %2"),
    ],
)
def test_broken_ir_is_refused(good, bad):
    assert good in EVERYTHING
    with pytest.raises(BrokenIR):
        verify(parse_module(EVERYTHING.replace(good, bad)))


@pytest.mark.parametrize(
    "line", ["%1:u32 = add %0 %9", "%1:word = add %0 %0", "%1:u32", "%1:u8 = load %0 [a]"]
)
def test_unreadable_text_is_refused_with_its_line(line):
    with pytest.raises(InputError, match="line 3 "):
        parse_module(f"function f\nblock %0:u32\n{line}\nyield")


def test_the_example_in_the_docs_runs():
    module = parse_module(manual("internals", "The word IR").split("```")[1])
    verify(module)
    Machine(module).call("substitute", data := bytearray([0, 1, 6, 255]), len(data))
    assert list(data) == [7, 1, 4, 9]
