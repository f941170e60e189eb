"""The entry points of each kind of spec, and what they must look like."""

from dataclasses import dataclass
from typing import Literal

from roundsmith.dsl import syntax as s
from roundsmith.dsl import tree as t
from roundsmith.dsl.checker import expressions, spans
from roundsmith.dsl.checker.frame import Frame
from roundsmith.dsl.checker.module import Module
from roundsmith.dsl.checker.values import Callee, TypeName
from roundsmith.dsl.diagnostics import error
from roundsmith.dsl.signature import Kind
from roundsmith.dsl.types import Word, scalar_of

Parameter = Literal["bytes", "counter", "count"]


@dataclass(frozen=True)
class Form:
    example: str
    parameters: tuple[Parameter, ...] = ()
    returns_bytes: bool = False
    required: bool = False
    is_setup: bool = False


_SCHEDULE = Form("schedule(key: u8[key_bits / 8])", ("bytes",), required=True, is_setup=True)
FORMS: dict[Kind, dict[str, Form]] = {
    "block": {
        "schedule": _SCHEDULE,
        "encrypt": Form("encrypt(block: u32le[4]) -> u32le[4]", ("bytes",), True, required=True),
        "decrypt": Form("decrypt(block: u32le[4]) -> u32le[4]", ("bytes",), True),
    },
    "stream": {
        "schedule": _SCHEDULE,
        "start": Form("start(iv: u8[iv_bits / 8])", ("bytes",), is_setup=True),
        "keystream": Form("keystream() -> u32le[4]", ("counter",), True, required=True),
        "absorb": Form("absorb(a: u32le)", ("bytes",)),
        "begin": Form("begin()", is_setup=True),
        "feedback": Form("feedback(p: u32le)", ("bytes",)),
        "tag": Form("tag(aad_bytes: u64, msg_bytes: u64) -> u8[16]", ("count", "count"), True, is_setup=True),
    },
    "hash": {
        "start": Form("start()", is_setup=True),
        "compress": Form("compress(block: u32be[16])", ("bytes",), required=True),
        "digest": Form("digest() -> u32be[5]", (), True, required=True, is_setup=True),
    },
}


def check_entry(module: Module, kind: Kind, node: s.Function) -> t.Entry:
    name = node.name.text
    if name not in FORMS[kind]:
        fix = f"put `fn` before it, or name it one of {', '.join(FORMS[kind])}"
        raise error(node.place, f"`{name}` is not an entry point of this kind of spec", fix)
    form, frame = FORMS[kind][name], Frame(module, is_static=False)
    parameters = () if form.parameters == ("counter",) and not node.parameters else form.parameters
    if len(node.parameters) != len(parameters) or form.returns_bytes != (node.result is not None):
        fix = f"declare it like `{form.example}`"
        raise error(node.place, f"`{name}` has the wrong parameters or result", fix)
    kinds = []
    for parameter, role in zip(node.parameters, parameters, strict=True):
        read = _bytes if role == "bytes" else expressions.type_name
        kinds.append(read(frame, parameter.value))
        given = kinds[-1].type
        widths = range(1, 65) if role == "counter" else [64]
        if role != "bytes" and not (isinstance(given, Word) and given.bits in (widths)):
            raise error(parameter.value.place, f"this {role} cannot be {given}", "make it a `u64`")
    result = _bytes(frame, node.result) if node.result else None
    for typed in [result, *(kinds if name not in ("schedule", "start") else ())]:
        if typed and typed.length:
            raise error(node.place, f"the sizes in `{name}` cannot follow a run-time length", "use a param")
    knowledge = [spans.of_type(typed.type) for typed in kinds]
    instance = module.instances.get(Callee(node, module), {}, kinds, knowledge, False, node.place)
    if instance.writes_at and (name in ("encrypt", "decrypt") or (name == "keystream" and kinds)):
        cause = f"`{name}` may not write state, since its blocks must not depend on each other"
        raise error(instance.writes_at, cause, "copy the state into a `var`, or write it in `schedule`")
    if instance.while_at and not form.is_setup:
        cause = f"`while` is for setup code, and `{name}` reaches this one"
        raise error(instance.while_at, cause, "use a `for` with a fixed bound, and `if` inside it")
    input_order = (kinds and kinds[0].order) or "little"
    return t.Entry(instance.function, input_order, (result and result.order) or "little")


def _bytes(frame: Frame, node: s.Expr) -> TypeName:
    typed = expressions.type_name(frame, node, at_boundary=True)
    word = scalar_of(typed.type)
    if not isinstance(word, Word) or word.bits % 8:
        fix = "use `u8`, `u32le` or `u24be`"
        raise error(node.place, "bytes enter and leave as words of whole bytes", fix)
    if word.bits > 8 and not typed.order:
        fix = f"write `{word}le` or `{word}be`; for a named width, `le(W)` or `be(W)`"
        raise error(node.place, f"bytes enter or leave here, so {word} needs a byte order", fix)
    return typed
