"""Lays the library's specs around the entry points of a checked one: its modes, and its padding."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NoReturn
from weakref import WeakKeyDictionary

from roundsmith.dsl import library, limits
from roundsmith.dsl import syntax as s
from roundsmith.dsl import tree as t
from roundsmith.dsl.checker import expressions, parts, spans
from roundsmith.dsl.checker.context import Context
from roundsmith.dsl.checker.frame import Frame
from roundsmith.dsl.checker.instances import InstanceTable
from roundsmith.dsl.checker.module import Module, Setting
from roundsmith.dsl.checker.values import Callee, Checked, Namespace, TypeName
from roundsmith.dsl.diagnostics import SpecError
from roundsmith.dsl.signature import Signature
from roundsmith.dsl.types import Int

_MADE: WeakKeyDictionary[t.Variant, dict[object, t.Entry]] = WeakKeyDictionary()


def in_mode(signature: Signature, variant: t.Variant, mode: str, name: str) -> t.Entry:
    """`encrypt` or `decrypt` of one block, which takes the counter or the ciphertext before as its tweak."""
    known = _MADE.setdefault(variant, {})
    if (mode, name) not in known:
        known[mode, name] = t.Entry(_wrapped(mode, signature, variant, [name])[name], tweak_order="little")
    return known[mode, name]


def ending(signature: Signature, variant: t.Variant, padding: t.Padding | None) -> t.Entry:
    """The entry point of a hash or a MAC that takes the last piece."""
    if padding is None:
        return variant.entries["tag" if signature.kind == "mac" else "digest"]
    known = _MADE.setdefault(variant, {})
    if padding not in known:
        settings = {"length_bits": padding.bits, "is_big_endian": int(padding.order == "big")}
        function = _wrapped("padding", signature, variant, ["digest"], settings)["digest"]
        known[padding] = t.Entry(function, most_last=signature.block_bytes - 1)
    return known[padding]


def for_another_spec(
    signature: Signature, variant: t.Variant, padding: t.Padding | None, state: list[t.Variable], prefix: str
) -> dict[str, Checked]:
    """What makes every hash alike: its `digest` takes a last piece that is short of a block."""
    last = ending(signature, variant, padding)
    made = {"digest": last.function} if padding else {}
    if last.holds_back:
        made = _wrapped("waiting", signature, variant, ["compress", "digest"], {}, state, f".{prefix}")
    return {name: Checked(function, len(function.parameters)) for name, function in made.items()}


def _wrapped(
    wrapper: str,
    signature: Signature,
    variant: t.Variant,
    names: list[str],
    settings: Mapping[str, int] | None = None,
    state: list[t.Variable] | None = None,
    prefix: str = "",
) -> dict[str, t.Function]:
    """The wrapper's first param is the spec. An int that its functions take is the length of a last piece."""
    context, instances, file = Context(_not_needed, _not_needed), InstanceTable(), library.wrapper(wrapper)
    param = next(node for node in file.declarations if isinstance(node, s.Param))
    inner = Namespace(parts.Instance(signature, parts.bytewise(variant)))
    functions = Module(context, instances, library.functions(), {}, None)
    given: dict[str, Setting] = {param.name.text: inner, **(settings or {})}
    module = Module(context, instances, file, given, functions, state, prefix=prefix)
    short, made = Int(0, signature.block_bytes - 1), {}
    with limits.deep_recursion():
        module.define_all(s.State)
        for name in names:
            node = module.definitions[name]
            assert isinstance(node, s.Function)
            kinds = [expressions.type_name(Frame(module, False), each.value) for each in node.parameters]
            kinds = [TypeName(short) if isinstance(kind.type, Int) else kind for kind in kinds]
            knowledge = [spans.of_type(kind.type) for kind in kinds]
            made[name] = instances.get(Callee(node, module), {}, kinds, knowledge, False, node.place).function
    if context.errors:
        raise SpecError(list(context.errors.values()))
    return made


def _not_needed(*_: object) -> NoReturn:
    raise AssertionError("a wrapper names no other spec than the one that it is given")
