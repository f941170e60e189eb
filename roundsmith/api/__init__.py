"""The Python API: a spec, compiled for this computer and called in this process."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal, overload

from roundsmith.api.blocks import BlockCipher, BlockKey, Message
from roundsmith.api.hashes import Hash, Hasher
from roundsmith.api.streams import InvalidTag, Stream, StreamCipher
from roundsmith.build import load_spec
from roundsmith.check.soundness import require_sound
from roundsmith.dsl.diagnostics import InputError as InputError
from roundsmith.run.resident.host import host_functions, host_options

if TYPE_CHECKING:
    from typing import TypedDict, Unpack

    class _Settings(TypedDict, total=False):
        target: str
        defines: Mapping[str, int | str] | None
        constant_time: bool
        modes: Sequence[str]


__all__ = [
    "BlockCipher", "BlockKey", "Hash", "Hasher", "InvalidTag", "Message", "Stream", "StreamCipher", "load",
]  # fmt: skip
_SpecName = str | os.PathLike[str]
_NOUNS = {"block": "a block cipher", "stream": "a stream cipher", "hash": "a hash"}


@overload
def load(spec: _SpecName, kind: Literal["block"], **settings: Unpack[_Settings]) -> BlockCipher: ...
@overload
def load(spec: _SpecName, kind: Literal["stream"], **settings: Unpack[_Settings]) -> StreamCipher: ...
@overload
def load(spec: _SpecName, kind: Literal["hash"], **settings: Unpack[_Settings]) -> Hash: ...
@overload
def load(
    spec: _SpecName, kind: None = None, **settings: Unpack[_Settings]
) -> BlockCipher | StreamCipher | Hash: ...
def load(
    spec: _SpecName,
    kind: str | None = None,
    *,
    target: str = "native",
    defines: Mapping[str, int | str] | None = None,
    constant_time: bool = True,
    modes: Sequence[str] = (),
) -> BlockCipher | StreamCipher | Hash:
    """Compiles a built-in spec or a `.cipher` file. With `kind`, it refuses a spec of another kind."""
    if kind is not None and kind not in _NOUNS:
        raise ValueError(f"there is no kind {kind!r}; use {', '.join(map(repr, _NOUNS))}")
    options = host_options(target, defines or {}, constant_time)
    options = replace(options, modes=tuple(modes.split(",") if isinstance(modes, str) else modes))
    loaded = load_spec(spec if isinstance(spec, str) else Path(spec), options)
    signature = loaded.program.signature
    if kind not in (None, signature.kind):
        raise InputError(f"{signature.name} is {_NOUNS[signature.kind]}, not {_NOUNS[str(kind)]}")
    require_sound(loaded)
    functions = host_functions(loaded, options)
    if signature.kind == "hash":
        return Hash(functions)
    return BlockCipher(functions) if signature.kind == "block" else StreamCipher(functions)
