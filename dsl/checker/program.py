"""Checks a whole spec, once for each of its key lengths."""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass

from roundsmith.dsl import limits
from roundsmith.dsl import syntax as s
from roundsmith.dsl import tree as t
from roundsmith.dsl.checker import expressions, spans, vectors
from roundsmith.dsl.checker.context import Context, Reported, TouchesState
from roundsmith.dsl.checker.defines import Defines, resolve
from roundsmith.dsl.checker.entries import FORMS, check_entry
from roundsmith.dsl.checker.frame import Frame
from roundsmith.dsl.checker.instances import InstanceTable
from roundsmith.dsl.checker.module import Module
from roundsmith.dsl.checker.values import Callee, Local
from roundsmith.dsl.diagnostics import Diagnostic, InputError, Place, SpecError, error
from roundsmith.dsl.interpreter import byte_size
from roundsmith.dsl.signature import Signature, Vector
from roundsmith.dsl.types import Int, Word, element_count, scalar_of

_PADDINGS: dict[str, t.ByteOrder] = {"md64be": "big", "md64le": "little"}
_LENGTH_LINES = {"block": ("keys",), "stream": ("keys", "ivs"), "hash": ()}
_LARGEST_BLOCK = 4096


@dataclass(frozen=True)
class _Checked:
    module: Module
    variant: t.Variant
    iv_bits: dict[int, tuple[int, ...]]


def _bytes_of(variable: t.Variable) -> int:
    word = scalar_of(variable.type)
    return element_count(variable.type) * ((word.bits + 7) // 8 if isinstance(word, Word) else 1)


class ProgramChecker:
    def __init__(self, context: Context, file: s.File, defines: Defines) -> None:
        self.context, self.file, self.given = context, file, defines
        self.defines: dict[str, int] = {}
        self.instances = InstanceTable()
        self.library = Module(context, self.instances, context.library(), {}, None)
        headers = [node for node in file.declarations if isinstance(node, s.Header)]
        if not headers or len(headers) > 1 or headers[0] is not file.declarations[0]:
            place = headers[-1].place if headers else Place(file.source, 1, 1)
            fix = "make the first line `block cipher Name`, `stream cipher Name` or `hash Name`"
            raise error(place, "a spec starts with one line that says what it is", fix)
        self.header, self.kind = headers[0], headers[0].kind

    def check(self, stem: str) -> t.Program:
        program = None
        try:
            program = self._program(stem)
        except SpecError as failure:
            self.context.record(failure)
        if program is None or self.context.errors:
            found = list(self.context.errors.values())[: limits.ERRORS]
            raise SpecError(sorted(found, key=lambda d: (d.place.source.name, d.place.line, d.place.column)))
        return program

    def _module(self, /, **settings: int | Local) -> Module:
        given = {name: value for name, value in self.defines.items() if name != "key_bits"}
        return Module(self.context, self.instances, self.file, given | settings, self.library, [])

    def _program(self, stem: str) -> t.Program:
        self.defines = resolve(self.given, lambda numbers: self._module(**numbers), self.kind != "hash")
        all_keys, groups = self._key_groups()
        checked = [self._variant(keys) for keys in groups]
        slips = dict(self.context.slips)
        self._check_unused(checked[0].module)
        padding = self._padding()
        if self.context.errors:
            raise Reported
        signature = self._signature(checked)
        nodes = (node for node in self.file.declarations if isinstance(node, s.Vector))
        found = [self._vector(node, signature, checked, all_keys) for node in nodes]
        self._refuse(slips)
        variants = tuple(each.variant for each in checked)
        return t.Program(
            signature, stem, self.header.prefix, variants,
            tuple(each for each in found if isinstance(each, Vector)),
            tuple(each for each in found if isinstance(each, t.OtherVector)), dict(self.defines),
            dict(set.intersection(*(set(vectors.param_values(each.module).items()) for each in checked))),
            padding,
        )  # fmt: skip

    def _refuse(self, slips: Mapping[s.Node, Diagnostic]) -> None:
        """A range that runs for some key length, or without `-D`, is no count-down."""
        runs = self.context.ranges_that_run
        if self.defines and any(isinstance(node, s.Range) for node in slips):
            plain = Context(self.context.find_import, self.context.library, ranges_that_run=runs)
            with contextlib.suppress(SpecError):
                ProgramChecker(plain, self.file, {}).check("")
        if not self.context.errors and (found := [slip for node, slip in slips.items() if node not in runs]):
            raise SpecError(found)

    def _key_groups(self) -> tuple[list[int], list[list[int]]]:
        for node in self.file.declarations:
            if isinstance(node, s.Lengths) and node.keyword not in _LENGTH_LINES[self.kind]:
                raise error(node.place, f"this kind of spec has no `{node.keyword}`", "remove this line")
        if self.kind == "hash":
            return [], [[]]
        listed = self._module().lengths("keys")
        if listed is None:
            fix = "add a line such as `keys 128, 256`"
            raise error(self.header.place, "a cipher must list its key lengths", fix)
        keys, is_range, place = listed
        if (only := self.defines.get("key_bits")) is not None:
            if only not in keys:
                raise InputError(f"-D key_bits={only}: {self.file.source.name} has only `{place.text}`")
            return keys, [[only]]
        if not is_range and len(keys) > limits.KEY_VARIANTS:
            fix = "write a range with `step`"
            raise error(place, f"more than {limits.KEY_VARIANTS} key lengths are listed", fix)
        return keys, [keys] if is_range else [[length] for length in keys]

    def _variant(self, keys: list[int]) -> _Checked:
        iv_bits: dict[int, tuple[int, ...]] = {}
        if self.kind == "stream":
            for length in keys:
                listed = self._module(key_bits=length).lengths("ivs")
                iv_bits[length] = tuple(listed[0]) if listed else (0,)
        ivs = sorted({length for lengths in iv_bits.values() for length in lengths})
        settings: dict[str, int | Local] = {}
        variables: dict[str, t.Variable] = {}
        for name, lengths in (("key_bits", keys), ("iv_bits", ivs)):
            if len(lengths) > 1:
                variables[name] = t.Variable(name, Int(lengths[0], lengths[-1]), is_state=True)
                span = spans.union(map(spans.of_constant, lengths))
                settings[name] = Local(variables[name], mutable=False, span=span)
            elif lengths:
                settings[name] = lengths[0]
        module = self._module(**settings)
        module.define_all(s.State, s.Param, s.Const, s.Alias, s.Import)
        entries: dict[str, t.Entry] = {}
        for name, node in module.definitions.items():
            if isinstance(node, s.Function) and node.is_entry:
                with self.context.recovering():
                    entries[name] = check_entry(module, self.kind, node)
        with self.context.recovering():
            self._require_entries(module, ivs)
        state = (*variables.values(), *(module.state or ()))
        if (size := sum(map(_bytes_of, module.state or ()))) > limits.STATE_BYTES:
            cause = f"the state has {size:,} bytes, and the most is {limits.STATE_BYTES:,}"
            raise error(self.header.place, cause, "make it smaller; each element takes whole bytes")
        for name, lengths, what in (("schedule", keys, "key"), ("start", ivs, "iv")):
            if name in entries and lengths:
                self._require_length(entries[name].function, lengths[-1], what)
        variant = t.Variant(tuple(keys), state, entries, variables.get("key_bits"), variables.get("iv_bits"))
        return _Checked(module, variant, iv_bits)

    def _require_entries(self, module: Module, ivs: list[int]) -> None:
        present = {n for n, d in module.definitions.items() if isinstance(d, s.Function) and d.is_entry}
        needed = {name for name, form in FORMS[self.kind].items() if form.required}
        needed |= {"start"} if any(ivs) else set()
        needed |= {"tag"} if "absorb" in present and self.kind == "stream" else set()
        for name in sorted(needed - present):
            fix = f"add `{FORMS[self.kind][name].example} {{ ... }}`, without `fn`"
            raise error(self.header.place, f"this spec has no entry point `{name}`", fix)

    def _require_length(self, function: t.Function, bits: int, what: str) -> None:
        kind = function.parameters[0].type
        word = scalar_of(kind)
        assert isinstance(word, Word)
        if not 0 <= 8 * byte_size(kind) - bits < word.bits:
            cause = f"`{function.name}` takes {8 * byte_size(kind)} bits, but the {what} has {bits}"
            self.context.record(error(function.place, cause, f"size it by the length: `u8[{what}_bits / 8]`"))

    def _check_unused(self, module: Module) -> None:
        """Finds the errors of functions that nothing calls, as far as they show without arguments."""
        for node in module.definitions.values():
            if not isinstance(node, s.Function) or node.generics or node in self.context.checked_functions:
                continue
            with self.context.recovering():
                types = (parameter.value for parameter in node.parameters)
                kinds = [expressions.type_name(Frame(module, False), each, node.is_entry) for each in types]
                if node.is_entry or any(isinstance(scalar_of(kind.type), Int) for kind in kinds):
                    continue
                knowledge = [spans.of_type(kind.type) for kind in kinds]
                try:
                    self.instances.get(Callee(node, module), {}, kinds, knowledge, True, node.place)
                except TouchesState:
                    self.instances.get(Callee(node, module), {}, kinds, knowledge, False, node.place)

    def _padding(self) -> t.ByteOrder | None:
        lines = [node for node in self.file.declarations if isinstance(node, s.Padding)]
        if len(lines) != (self.kind == "hash") or (lines and lines[0].scheme.text not in _PADDINGS):
            cause = "a hash, and nothing else, has one `padding` line"
            place = lines[-1].place if lines else self.header.place
            raise error(place, cause, "write `padding md64be` or `padding md64le`")
        return _PADDINGS[lines[0].scheme.text] if lines else None

    def _signature(self, checked: list[_Checked]) -> Signature:
        sizes: dict[str, int] = {}

        def agree(what: str, size: int, function: t.Function) -> None:
            if sizes.setdefault(what, size) != size:
                cause = (
                    f"the {what} size is {size} here, and {sizes[what]} elsewhere or with another key length"
                )
                raise error(function.place, cause, "make them equal")
            if not 0 < size <= _LARGEST_BLOCK:
                fix = f"keep it from 1 to {_LARGEST_BLOCK}"
                raise error(function.place, f"the {what} has {size} bytes", fix)

        for each in checked:
            for name, entry in each.variant.entries.items():
                function = entry.function
                if name in ("encrypt", "decrypt", "compress", "feedback"):
                    agree("block", byte_size(function.parameters[0].type), function)
                if name == "absorb":
                    agree("associated data", byte_size(function.parameters[0].type), function)
                if FORMS[self.kind][name].returns_bytes:
                    role = name if name in ("tag", "digest") else "block"
                    agree(role, byte_size(function.result), function)
                if (
                    name == "keystream"
                    and function.parameters
                    and isinstance(word := function.parameters[0].type, Word)
                ):
                    agree("counter", word.bits, function)
                    if each.variant.entries.keys() & {"feedback", "tag"}:
                        cause = "a cipher with a counter can seek, so it cannot have feedback or a tag"
                        raise error(function.place, cause, "keep the counter in `state`")
                if name == "compress" and sizes["block"] < 9:
                    fix = "take more bytes"
                    raise error(function.place, "the padding needs a block of at least 9 bytes", fix)
        return Signature(
            self.header.name, self.kind, sizes["block"],
            tuple(length for each in checked for length in each.variant.key_bits),
            {key: ivs for each in checked for key, ivs in each.iv_bits.items()},
            decrypts=self.kind != "block" or "decrypt" in checked[0].variant.entries,
            counter_bits=sizes.get("counter", 0), tag_bytes=sizes.get("tag", 0),
            digest_bytes=sizes.get("digest", 0),
        )  # fmt: skip

    def _vector(
        self, node: s.Vector, signature: Signature, checked: list[_Checked], all_keys: list[int]
    ) -> Vector | t.OtherVector | None:
        with self.context.recovering():
            fields = vectors.fields_of(checked[0].module, self.kind, node)
            bits = 8 * len(fields.get("key", b""))
            if all_keys and bits not in all_keys and not node.when and not self.defines:
                place = next(field.value.place for field in node.fields if field.name.text == "key")
                raise error(place, f"this key has {bits} bits", "use a length from the `keys` line")
            is_built = not all_keys or bits in signature.key_bits
            module = self._module(key_bits=bits) if all_keys and is_built else checked[0].module
            stated = vectors.stated_params(node, module)
            applies = vectors.applies(stated, module, self.defines)
            if applies and is_built:
                return vectors.make_vector(node, fields, signature)
            origin = vectors.origin_of(node)
            return t.OtherVector(origin, tuple(stated.items()), bits if all_keys else None, applies)
        return None
