"""Names a kernel by the C functions that run it, as `tune --only` takes them."""

from collections import defaultdict
from collections.abc import Iterator

from roundsmith.compiler.ir.core import Module
from roundsmith.compiler.schedule.kernels import shape_of
from roundsmith.compiler.x86.select.target import X86


def kernels_of(module: Module, name: str) -> Iterator[str]:
    """The hot functions among this one and all that it calls."""
    function = module.functions[name]
    if function.is_hot:
        yield name
    for op in function.body.walk():
        yield from kernels_of(module, op.attr[0]) if op.opcode == "call" else ()


def key_bits_of(name: str) -> int | None:
    """The first key length that it serves, which its name has where a spec has variants."""
    return next((int(word) for word in name.split("_") if word.isdecimal()), None)


def kernel_names(module: Module, target: X86) -> dict[str, str]:
    """For each hot function. Those of one shape share their saved decisions, and so their name."""
    alike = defaultdict[str, list[str]](list)
    for name, function in module.functions.items():
        if function.is_hot:
            alike[shape_of(function, target)].append(name)
    reach = {name: set(kernels_of(module, name)) for name, f in module.functions.items() if f.is_exported}
    names: dict[str, str] = {}
    for group in alike.values():
        exports = [export for export, kernels in reach.items() if kernels.intersection(group)]
        lengths = sorted({bits for name in group if (bits := key_bits_of(name))})
        # A kernel that all key lengths share has the first of them in its name.
        reached = {key_bits_of(name) for export in exports for name in reach[export]} - {None}
        is_for_some = len(reached) > len(lengths)
        notes = ["one kernel"] * (len(exports) > 1)
        notes += [f"{'/'.join(map(str, lengths))}-bit key"] * (is_for_some and bool(lengths))
        notes += ["in lanes"] * (module.functions[group[0]].lanes > 1)
        names |= dict.fromkeys(group, ",".join(exports) + f" ({', '.join(notes)})" * bool(notes))
    return names
