"""The ciphers of an experiment, in a form that can be sent to a worker."""

import pickle
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from roundsmith.build import Spec, compiling, load_spec
from roundsmith.dsl import syntax
from roundsmith.dsl.loader import builtin_names, is_packaged, locate, read_source
from roundsmith.dsl.parser import parse
from roundsmith.dsl.signature import NOUNS
from roundsmith.options import Options

FINALISTS = ("rc6", "rijndael", "twofish", "mars")
GROUPS = (*NOUNS, "all")
_USUAL_KEY_BITS = 128


@dataclass(frozen=True)
class Cipher:
    label: str
    params: dict[str, int | str]
    key_bits: tuple[int, ...]
    sources: dict[str, str] | None
    """The files that are not built in; None if it came from no file."""
    packed: bytes = field(repr=False)

    def spec(self) -> Spec:
        with compiling():
            spec: Spec = pickle.loads(self.packed)
        return spec


def ciphers_of(specs: Iterable[str | Path | Spec], options: Options) -> list[Cipher]:
    found: dict[str, Cipher] = {}
    for given in specs:
        if isinstance(given, Spec):
            settings = "".join(f":{name}={value}" for name, value in given.program.params.items())
            # Its file may have changed since it was loaded.
            cipher = replace(_packed(given.program.stem + settings, given), sources=None)
            found[cipher.label] = cipher
        else:
            names = _members(given) if given in GROUPS else [str(given)]
            found |= {name: _packed(name, _with_one_key_length(name, options)) for name in names}
    return list(found.values())


def _members(group: object) -> list[str]:
    def is_member(name: str) -> bool:
        lines = locate(name).read_text("utf-8").splitlines()
        return group == "all" or any(line.startswith(f"{group} ") for line in lines)

    return list(filter(is_member, builtin_names()))


def _with_one_key_length(name: str, options: Options) -> Spec:
    """That which `analyze` times. The kernels for the others would only take time to compile."""
    spec = load_spec(name, options)
    lengths = spec.program.signature.key_bits
    if len(spec.program.variants) < 2 or len(lengths) < 2:
        return spec
    usual = min((bits for bits in lengths if bits >= _USUAL_KEY_BITS), default=max(lengths))
    narrowed = load_spec(name, replace(options, defines={**options.defines, "key_bits": usual}))
    return narrowed if narrowed.program.vectors or not spec.program.vectors else spec


def _packed(label: str, spec: Spec) -> Cipher:
    program, sources = spec.program, dict[str, str]()
    with compiling():
        if spec.path and spec.path.is_file():
            named = [Path(value) for value in program.params.values() if isinstance(value, str)]
            sources.update(each for path in (spec.path, *named) for each in _sources(path, set()))
        return Cipher(label, dict(program.params), program.signature.key_bits, sources, pickle.dumps(spec))


def _sources(path: Path, seen: set[Path]) -> Iterator[tuple[str, str]]:
    if path.is_file() and not is_packaged(path) and path.resolve() not in seen:
        seen.add(path.resolve())
        source = read_source(path)
        yield str(path), source.text
        for node in parse(source).declarations:
            if isinstance(node, syntax.Import | syntax.Include):
                yield from _sources(path.parent / node.path, seen)
            values = node.settings if isinstance(node, syntax.Include) else [node]
            for value in (each.value for each in values if isinstance(each, syntax.Param | syntax.Setting)):
                if isinstance(value, syntax.Bytes) and not value.is_hex:
                    yield from _sources(path.parent / value.value.decode(), seen)
