"""The C functions of a kernel. The header, the compiler, and all that calls or proves one read these rows."""

import re
from collections.abc import Callable, Collection
from typing import Literal, NamedTuple, TypeVar

from roundsmith.compiler.ir.core import INDEX, POINTER
from roundsmith.dsl.signature import Kind, Signature

Value = TypeVar("Value")
Stage = Literal["keying", "starting", "bulk", "ending", "whole", "aside"]
"""When it is called: a message takes one function of each of the first four, as far as its kind has any."""
ROLES = {"key": "master", "key_bits": "bitLen", "iv": "iv", "iv_bits": "bitLen", "state": "eKey"}
ROLES |= {"input": "in", "output": "out", "blocks": "count", "size": "count", "offset": "byteOffset"}
ROLES |= {"tag": "tag", "digest": "digest", "chain": "block", "used": "used", "tweaks": "tweaks"}
ROLES |= {"iv_size": "ivBytes", "aad": "aad", "aad_size": "aadBytes"}
"""What an argument can be, with its name in the IR. `blocks` and `size` measure the text."""
BEHIND = "_blocks"
"""Ends the name of a kernel that would be its export, if that had no long texts to cut into stretches."""


class Argument(NamedTuple):
    role: str
    declaration: str

    @property
    def name(self) -> str:
        return re.split("[ *]", self.declaration)[-1]

    @property
    def is_size(self) -> bool:
        return self.declaration.startswith("size_t")

    def bits(self, size_bits: int) -> int:
        if "*" in self.declaration:
            return POINTER
        return size_bits if self.is_size else 64 if "64" in self.declaration else INDEX

    @property
    def is_written(self) -> bool:
        return "*" in self.declaration and not self.declaration.startswith("const")


class Export(NamedTuple):
    name: str
    stage: Stage
    arguments: tuple[Argument, ...]
    remark: str = ""
    result: Literal["void", "status", "flag"] = "void"
    """A status is 0, or -1 with nothing written."""
    entries: tuple[str, ...] = ()
    """The spec's entry points that it runs for each block, or that it is the key schedule for."""
    applies: Callable[[Signature], object] = lambda _: True
    mode: str = ""
    """What `--modes` must name."""

    def parameters(self, size_bits: int = INDEX) -> list[tuple[str, int]]:
        """In the IR. Behind an export, lengths have 32 bits."""
        return [(ROLES[argument.role], argument.bits(size_bits)) for argument in self.arguments]

    def argument(self, role: str) -> Argument | None:
        return next((argument for argument in self.arguments if argument.role == role), None)

    def name_of(self, role: str) -> str:
        return next(argument.name for argument in self.arguments if argument.role == role)

    def writes(self, role: str) -> bool:
        return any(argument.is_written for argument in self.arguments if argument.role == role)

    @property
    def decrypts(self) -> bool:
        return "Dec" in self.name or self.name == "Open"

    @property
    def result_role(self) -> str:
        """Of the text that it makes, if it makes one."""
        return next((role for role in ("output", "input") if self.writes(role)), "")

    def declaration(self, symbol: str) -> str:
        declared = ", ".join(argument.declaration for argument in self.arguments) or "void"
        return f"{'void' if self.result == 'void' else 'int'} {symbol}({declared})"


def _arguments(**declarations: str) -> tuple[Argument, ...]:
    return tuple(map(Argument._make, declarations.items()))


_EKEY, _CONTEXT = _arguments(state="void *eKey"), _arguments(state="void *ctx")
_KEY = _arguments(key="const void *master", key_bits="uint32_t bitLen") + _EKEY
_BYTES = _arguments(input="const void *in", size="size_t lenBytes")
_OUT, _CONST_EKEY = _arguments(output="void *out"), _arguments(state="const void *eKey")
_TEXT = _BYTES + _EKEY + _OUT
_BLOCKS = _arguments(input="const void *inBlk", blocks="size_t lenBlk") + _CONST_EKEY
_BLOCKS += _arguments(output="void *outBlk")
_TWEAKED = _BLOCKS + _arguments(tweaks="const void *tweaks")
_CHAINED = _BLOCKS + _arguments(chain="void *iv")
_COUNTED = _BYTES + _CONST_EKEY + _OUT + _arguments(chain="void *ctr", used="uint32_t *used")
_WHOLE = _CONST_EKEY + _arguments(iv="const void *iv", iv_size="size_t ivBytes")
_WHOLE += _arguments(aad="const void *aad", aad_size="size_t aadBytes") + _BYTES + _OUT
_TAG, _GIVEN_TAG = _arguments(tag="void *tag"), _arguments(tag="const void *tag")
_STEP = "keystream", "feedback", "authenticate"

# fmt: off
_ROWS: dict[Kind, tuple[Export, ...]] = {
    "block": (
        Export("KS", "keying", _KEY, "Expands a key of bitLen bits.", "status", ("encrypt", "decrypt")),
        Export("KSEnc", "keying", _KEY, "The same, but skips what only Dec reads.", "status", ("encrypt",)),
        Export("Enc", "bulk", _BLOCKS, "ECB, lenBlk blocks.", entries=("encrypt",),
               applies=lambda s: not s.tweak_bytes),
        Export("Dec", "bulk", _BLOCKS, entries=("decrypt",),
               applies=lambda s: s.decrypts and not s.tweak_bytes),
        Export("Enc", "bulk", _TWEAKED, "lenBlk blocks, each with its own tweak.", entries=("encrypt",),
               applies=lambda s: s.tweak_bytes),
        Export("Dec", "bulk", _TWEAKED, entries=("decrypt",), applies=lambda s: s.decrypts and s.tweak_bytes),
        Export("CTR", "bulk", _COUNTED,
               "In any pieces. ctr is a big-endian block, and *used its spent bytes: 0 at the start.",
               entries=("encrypt",), mode="ctr"),
        Export("CBCEnc", "bulk", _CHAINED, "iv becomes the last block of ciphertext.",
               entries=("encrypt",), mode="cbc"),
        Export("CBCDec", "bulk", _CHAINED, entries=("decrypt",), applies=lambda s: s.decrypts, mode="cbc"),
    ),
    "stream": (
        Export("KS", "keying", _KEY, "Takes a key of bitLen bits.", "status",
               ("start", "absorb", "begin", *_STEP, "tag")),
        Export("Seal", "whole", _WHOLE + _TAG, "A whole message. Never use an IV twice with one key.",
               "status", _STEP, lambda s: s.can_seal),
        Export("Open", "whole", _WHOLE + _GIVEN_TAG, "Undoes it. A wrong tag gives -1, and zeroes out.",
               "status", _STEP, lambda s: s.can_seal),
        Export("IV", "starting", _arguments(iv="const void *iv", iv_bits="uint32_t bitLen") + _EKEY,
               "Starts a message.", "status"),
        Export("Enc", "bulk", _TEXT, "Any lengths, in any pieces, give the same bytes.", "status", _STEP),
        Export("Dec", "bulk", _TEXT, "", "status", _STEP, lambda s: not s.tag_bytes),
        Export("DecUnverified", "bulk", _TEXT, "What it writes may be forged, until Verify has given 0.",
               "status", _STEP, lambda s: s.tag_bytes),
        Export("Seek", "aside", _arguments(offset="uint64_t byteOffset") + _EKEY, "Moves within the message.",
               "status", applies=lambda s: s.can_seek),
        Export("AAD", "aside", _BYTES + _EKEY, "Associated data, before any of the message.", "status",
               ("absorb",), lambda s: s.tag_bytes),
        Export("Tag", "ending", _EKEY + _TAG, "Ends the message.", "status", applies=lambda s: s.tag_bytes),
        Export("Verify", "ending", _EKEY + _GIVEN_TAG, "Ends it too, comparing in constant time.", "status",
               applies=lambda s: s.tag_bytes),
    ),
    "hash": (
        Export("Init", "keying", _CONTEXT),
        Export("Update", "bulk", _BYTES + _CONTEXT, entries=("compress",)),
        Export("Final", "ending", _CONTEXT + _arguments(digest="void *digest"),
               applies=lambda s: not s.squeeze_bytes),
        Export("Squeeze", "ending", _CONTEXT + _OUT + _arguments(size="size_t lenBytes"),
               "Ends the input, and gives the next bytes of output.", applies=lambda s: s.squeeze_bytes),
    ),
    "mac": (
        Export("KS", "keying", _KEY[:-1] + _CONTEXT, "Starts a message, with a key of bitLen bits.", "status",
               ("compress", "tag")),
        Export("Update", "bulk", _BYTES + _CONTEXT, "", "status", ("compress",)),
        Export("Final", "ending", _CONTEXT + _TAG, "Ends the message.", "status"),
        Export("Verify", "ending", _CONTEXT + _GIVEN_TAG, "Ends it too, comparing in constant time.",
               "status"),
    ),
    "permutation": (
        Export("Permute", "bulk", _arguments(input="void *states", blocks="size_t count"),
               "Each of count states, in place.", entries=("permute",)),
    ),
}
_OF_EVERY_KIND = (
    Export("Wipe", "aside", _EKEY, "Zeroes all of it.", applies=lambda s: s.kind != "permutation"),
    Export("Supported", "aside", (), "Not 0 if this CPU runs this kernel.", "flag"),
)
# fmt: on
EVERY_EXPORT = tuple(row for rows in (*_ROWS.values(), _OF_EVERY_KIND) for row in rows)
MODES = tuple(dict.fromkeys(row.mode for row in EVERY_EXPORT if row.mode))


class Exports(dict[str, Export]):
    """Those of one kernel, by name."""

    def __init__(self, signature: Signature, modes: Collection[str] = ()) -> None:
        rows = (row for row in (*_ROWS[signature.kind], *_OF_EVERY_KIND) if row.mode in ("", *modes))
        super().__init__((row.name, row) for row in rows if row.applies(signature))
        self._block_bytes = signature.block_bytes

    def given(self, function: str, size: int = 0, **values: Value) -> list[Value | int]:
        """Its arguments, from a value for each role that it may have. `size` is the input's bytes."""
        known: dict[str, Value | int] = {"size": size, "blocks": -(-size // self._block_bytes), **values}
        return [known[argument.role] for argument in self[function].arguments]

    def at(self, *stages: Stage) -> list[str]:
        """Without those of the modes. Of each stage, the first is the usual one."""
        return [name for name, row in self.items() if row.stage in stages and not row.mode]

    def bulk(self, decrypts: bool) -> str:
        """The function for one direction, or nothing."""
        return next((name for name in self.at("bulk") if self[name].decrypts == decrypts), "")

    @property
    def of_modes(self) -> list[str]:
        return [name for name, row in self.items() if row.mode]

    @property
    def state_name(self) -> str:
        states = (each.name for row in self.values() for each in row.arguments if each.role == "state")
        return next(states, "eKey")

    def before(self, function: str, is_least: bool = False) -> list[str]:
        """What a function for the bulk needs first. With `is_least`, by the shortest key schedule."""
        enough = [name for name in self.at("keying") if {*self[function].entries} <= {*self[name].entries}]
        keying = enough[-1:] if is_least and enough else self.at("keying")[:1]
        return keying if self[function].stage == "whole" else keying + self.at("starting")

    def message(self, function: str = "", is_least: bool = False) -> list[str]:
        """Every call of one whole message."""
        function = function or self.at("bulk")[0]
        return [*self.before(function, is_least), function, *self.at("ending")[:1]]
