"""A spec's own `vector` blocks."""

import re
from collections.abc import Mapping

from roundsmith.dsl import habits
from roundsmith.dsl import syntax as s
from roundsmith.dsl import tree as t
from roundsmith.dsl.checker.module import Module, suggestion
from roundsmith.dsl.checker.values import Value, known_int
from roundsmith.dsl.diagnostics import error
from roundsmith.dsl.signature import Kind, Signature, Vector
from roundsmith.dsl.types import Array, Word

_FIELDS: dict[Kind, tuple[tuple[str, ...], tuple[str, ...]]] = {
    "block": (("key", "plaintext", "ciphertext"), ()),
    "stream": (("key", "ciphertext"), ("plaintext", "iv", "aad", "tag")),
    "hash": (("message", "digest"), ()),
}


def fields_of(module: Module, kind: Kind, node: s.Vector) -> dict[str, bytes]:
    required, optional = _FIELDS[kind]
    fields: dict[str, bytes] = {}
    for field in node.fields:
        name = field.name.text
        if name not in required + optional:
            raise error(field.place, f"a vector has no field `{name}`", suggestion(name, required + optional))
        if name in fields:
            raise error(field.place, f"this vector has `{name}` twice", "start another `vector` block")
        fields[name] = _bytes(module, field.value)
    for name in required:
        if name not in fields:
            raise error(node.place, f"this vector has no `{name}`", f'add `{name} = "..."`, in hex')
    return fields


def _bytes(module: Module, node: s.Expr) -> bytes:
    if isinstance(node, s.Bytes) and not node.is_hex:
        try:
            return bytes.fromhex("".join(node.value.decode().split()))
        except ValueError:
            fix = habits.hex_fix(node.value.decode(), '"')
            if not re.fullmatch(r"0[xX].*|[\da-fA-F\s,:]*", node.value.decode()):
                fix += '; for text, put the string in parentheses, as in `("abc")`'
            raise error(node.place, "a string in a vector is hex, and this is not", fix) from None
    if isinstance(node, s.Number) and node.place.text.lower().startswith("0x"):
        fix = "put it in quotes, and " + habits.hex_fix(node.place.text, '"')
        raise error(node.place, "a field of a vector is bytes, and this is a number", fix)
    if isinstance(node, s.Binary) and node.op == "++":
        return _bytes(module, node.left) + _bytes(module, node.right)
    expr = module.constant(node).expr
    if not (isinstance(expr, t.Const) and isinstance(expr.type, Array) and expr.type.element == Word(8)):
        raise error(node.place, "a field of a vector is bytes", 'write it in hex: "00ff"')
    assert isinstance(expr.value, tuple)
    return bytes(item for item in expr.value if isinstance(item, int))


def stated_params(node: s.Vector, module: Module) -> dict[str, int]:
    params = _params(module)
    for setting in node.when:
        if (name := setting.name.text) not in params:
            raise error(setting.place, f"there is no param `{name}`", suggestion(name, params))
    return {setting.name.text: known_int(module.constant(setting.value), "a param") for setting in node.when}


CONSTANT_TIME = "constant_time"
"""The param by which a spec can learn of `--no-constant-time`."""


def applies(stated: Mapping[str, int], module: Module, defines: Mapping[str, int]) -> bool:
    """Whether each param has the value that the vector states, or else its default."""
    params, actual = _params(module), param_values(module)
    defaults = {name: module.constant(params[name].value).number for name in defines if name in params}
    # This one may change how a spec computes, but not what.
    defaults.pop(CONSTANT_TIME, None)
    return all(actual.get(name) == value for name, value in {**defaults, **stated}.items())


def param_values(module: Module) -> dict[str, int]:
    values = {name: module.member(param.name) for name, param in _params(module).items()}
    return {n: v.number for n, v in values.items() if isinstance(v, Value) and v.number is not None}


def _params(module: Module) -> dict[str, s.Param]:
    return {name: node for name, node in module.definitions.items() if isinstance(node, s.Param)}


def origin_of(node: s.Vector) -> str:
    return f"{node.place.source.name}:{node.place.line}"


def make_vector(node: s.Vector, fields: Mapping[str, bytes], signature: Signature) -> Vector:
    output = fields.get("ciphertext", fields.get("digest", b""))
    plaintext = fields.get("plaintext", fields.get("message", bytes(len(output))))
    key, iv, aad, tag = (fields.get(name, b"") for name in ("key", "iv", "aad", "tag"))
    places = {field.name.text: field.value.place for field in node.fields}

    def require(holds: bool, name: str, wanted: str) -> None:
        if not holds:
            cause = f"`{name}` has {len(fields.get(name, b''))} bytes, and must have {wanted}"
            raise error(places.get(name, node.place), cause, "compare it with its source")

    if signature.kind == "hash":
        require(len(output) == signature.digest_bytes, "digest", str(signature.digest_bytes))
    else:
        require(len(output) == len(plaintext), "ciphertext", f"{len(plaintext)}, like the plaintext")
    if signature.kind == "block":
        whole = len(plaintext) > 0 and len(plaintext) % signature.block_bytes == 0
        require(whole, "plaintext", f"whole blocks of {signature.block_bytes}")
    if signature.kind == "stream":
        require(8 * len(iv) in signature.iv_bits[8 * len(key)], "iv", "a length from the `ivs` line")
        require(len(tag) == signature.tag_bytes, "tag", str(signature.tag_bytes))
        require(not aad or signature.tag_bytes > 0, "aad", "none in a cipher without a tag")
    return Vector(origin_of(node), plaintext, output, key, iv, aad, tag)
