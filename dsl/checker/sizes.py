"""The sizes that a spec's entry points must agree on, and the lines that add to them."""

import re
from collections.abc import Mapping, Sequence

from roundsmith.dsl import limits
from roundsmith.dsl import syntax as s
from roundsmith.dsl import tree as t
from roundsmith.dsl.checker.module import Module, suggestion
from roundsmith.dsl.checker.values import known_int
from roundsmith.dsl.diagnostics import error
from roundsmith.dsl.signature import Signature
from roundsmith.dsl.types import Tuple, Word, byte_size, element_count, scalar_of

_LARGEST_BLOCK = 4096
_TAKEN = dict.fromkeys(("encrypt", "decrypt", "permute", "compress", "feedback"), "block")
_TAKEN |= {"absorb": "associated data", "authenticate": "ciphertext"}
"""The size that each takes."""
_FED_BEFORE = {"begin": ("absorb",), "tag": ("authenticate", "feedback", "compress"), "digest": ("compress",)}
"""For each entry point that may take a last piece, those that may take the other pieces."""
_LIMITED = ("message", "aad")
_OWN_PADDING = "`digest(last: u8[64], n: 0..64, bytes: u64)`"


def state_bytes(state: Sequence[t.Variable]) -> int:
    words = ((element_count(each.type), scalar_of(each.type)) for each in state)
    return sum(count * ((word.bits + 7) // 8 if isinstance(word, Word) else 1) for count, word in words)


def signature_of(
    header: s.Header, module: Module, variants: Sequence[t.Variant], iv_bits: Mapping[int, tuple[int, ...]]
) -> Signature:
    sizes: dict[str, int] = {}

    def agree(what: str, size: int, function: t.Function, least: int = 1) -> None:
        if sizes.setdefault(what, size) != size:
            cause = f"the {what} size is {size} here, and {sizes[what]} elsewhere or with another key length"
            raise error(function.place, cause, "make them equal")
        if not least <= size <= _LARGEST_BLOCK:
            raise error(function.place, f"the {what} has {size} bytes", f"keep it from 1 to {_LARGEST_BLOCK}")

    for variant in variants:
        _require_one_course(variant.entries)
        for name, entry in variant.entries.items():
            function = entry.function
            if name in _TAKEN:
                agree(_TAKEN[name], entry.input_bytes, function)
            if name in ("encrypt", "decrypt"):
                tweak = byte_size(function.parameters[1].type) if entry.tweak_order else 0
                agree("tweak", tweak, function, least=bool(entry.tweak_order))
            if function.result != Tuple():
                agree(
                    name if name in ("tag", "digest", "squeeze") else "block",
                    byte_size(function.result),
                    function,
                )
            if (
                name == "keystream"
                and function.parameters
                and isinstance(word := function.parameters[0].type, Word)
            ):
                agree("counter", word.bits, function)
            if entry.most_last is not None:
                agree(_TAKEN[_fed_before(name, variant.entries)], entry.input_bytes, function)
    ends = _limits(module, header, "tag" in sizes)
    if "absorb" not in variants[0].entries:
        ends["aad"] = 0
    if counter_bits := sizes.get("counter", 0):
        ends["message"] = min(ends.get("message", 1 << 128), sizes["block"] << counter_bits)
    tag_bytes = sizes.pop("tag", 0) if header.kind == "stream" else 0
    return Signature(
        header.name, header.kind, sizes["block"], tuple(bits for each in variants for bits in each.key_bits),
        iv_bits, decrypts=header.kind == "stream" or "decrypt" in variants[0].entries,
        counter_bits=counter_bits, tag_bytes=tag_bytes, digest_bytes=sizes.get("digest", sizes.get("tag", 0)),
        squeeze_bytes=sizes.get("squeeze", 0), tweak_bytes=sizes.get("tweak", 0), limits=ends,
        can_seal=tag_bytes > 0 and all(state_bytes(v.state) <= limits.SEALED_STATE_BYTES for v in variants),
    )  # fmt: skip


def _require_one_course(entries: Mapping[str, t.Entry]) -> None:
    """Of a stream cipher, whose result may not depend on how its text is cut into calls."""
    if "keystream" not in entries:
        return
    keystream = entries["keystream"].function
    if keystream.parameters and "feedback" in entries:
        cause = (
            "the blocks of a cipher with a counter do not depend on each other, so it cannot have feedback"
        )
        raise error(keystream.place, cause, "keep the counter in `state`, or use `authenticate`")
    if "authenticate" in entries:
        function = entries["authenticate"].function
        if "feedback" in entries:
            raise error(function.place, "a cipher has `feedback` or `authenticate`, not both", "remove one")
        shared = t.state_written(function) & t.state_used(keystream)
        shared |= t.state_written(keystream) & t.state_used(function)
        if shared:
            name = min(variable.name for variable in shared)
            cause = f"`authenticate` and `keystream` run apart, but one changes `{name}` for the other"
            raise error(function.place, cause, "use `feedback`, which follows each step of keystream")
    if "feedback" in entries and "tag" in entries and entries["tag"].holds_back:
        fix = "end the range with `..`, not `..=`"
        raise error(entries["tag"].function.place, "`feedback` takes each whole piece at once", fix)


def _fed_before(name: str, entries: Mapping[str, t.Entry]) -> str:
    if fed := [each for each in _FED_BEFORE[name] if each in entries]:
        return fed[0]
    cause = f"`{name}` takes a last piece, but nothing takes the pieces before it"
    raise error(entries[name].function.place, cause, f"add `{_FED_BEFORE[name][0]}`")


def _limits(module: Module, header: s.Header, has_tag: bool) -> dict[str, int]:
    found: dict[str, int] = {}
    for line in (node for node in module.file.declarations if isinstance(node, s.Limit)):
        if header.kind != "stream" or not has_tag:
            fix = "remove this line; the width of a counter sets a limit too"
            raise error(line.place, "only a stream cipher with a tag has a `limit`", fix)
        for setting in line.settings:
            if (name := setting.name.text) not in _LIMITED or name in found:
                fix = "give it once" if name in found else suggestion(name, _LIMITED)
                raise error(setting.place, "`limit` gives the most bytes of `message` and of `aad`", fix)
            found[name] = known_int(module.constant(setting.value), "a limit")
            if not 0 < found[name] < 1 << 64:
                raise error(setting.value.place, "a limit is in bytes, from 1 to 2**64 - 1", "change it")
    return found


def padding_of(header: s.Header, file: s.File, variant: t.Variant) -> t.Padding | None:
    lines = [node for node in file.declarations if isinstance(node, s.Padding)]
    digest = variant.entries.get("digest")
    if len(lines) > (digest is not None and digest.most_last is None):
        cause = "a hash, and nothing else, has one `padding` line, unless its `digest` takes the last piece"
        raise error(lines[-1].place, cause, "remove this line")
    if not digest or digest.most_last is not None:
        return None
    if not lines or not (scheme := re.fullmatch(r"md(64|128)(be|le)", lines[0].scheme.text)):
        cause = "there is no such padding" if lines else "this hash does not say how its message is padded"
        fix = "for 0x80, zeros and the length in bits, write `padding md64be`, `md64le`, `md128be` or "
        fix += f"`md128le`, by that length's width and order; for any other, pad in {_OWN_PADDING}"
        raise error(lines[0].place if lines else header.place, cause, fix)
    padding, compress = (
        t.Padding(int(scheme[1]), "big" if scheme[2] == "be" else "little"),
        variant.entries["compress"],
    )
    if compress.input_bytes <= padding.bits // 8:
        cause = f"the padding needs a block of at least {padding.bits // 8 + 1} bytes"
        raise error(compress.function.place, cause, "take more bytes")
    return padding
