"""Prints the IR."""

from collections.abc import Callable, Iterator, Sequence

from roundsmith.compiler.ir.core import NOTHING, POINTER, Block, Function, Module, Op, mask


def print_module(module: Module) -> str:
    tables = [
        f"table @{name} u{8 * table.size} {' '.join(f'{value:#x}' for value in table.values)}\n"
        for name, table in module.tables.items()
    ]
    return "\n".join(["".join(tables)] * bool(tables) + [*map(print_function, module.functions.values())])


def print_function(
    function: Function, with_names: bool = True, attributes: Callable[[Op], Sequence[object]] | None = None
) -> str:
    """Without names, functions that compute alike print alike. `attributes` also hides where data lies."""
    numbers, with_places = dict[Op, int](), attributes is None

    def name(op: Op) -> str:
        if op.opcode == "const":
            return f"{op.ones if op.ones < 256 else hex(op.ones)}:{_type(op.bits)}"
        is_address = op.opcode == "address"
        return f"@{op.attr[0] * with_places}" if is_address else f"%{numbers.setdefault(op, len(numbers))}"

    def declared(op: Op) -> str:
        is_given = op.opcode in ("parameter", "load") and op.ones != mask(op.bits)
        return f"{name(op)}:{_type(op.bits)}" + (f"&{op.ones:#x}" if is_given else "")

    def lines(block: Block, indent: str) -> Iterator[str]:
        yield f"{indent}block {' '.join(map(declared, block.parameters))}".rstrip()
        for op in block.ops:
            shown = attributes(op) if attributes else op.attr
            attr = f" [{' '.join(map(str, shown))}]" if shown else ""
            remark = " ".join(filter(None, [op.name, op.origin.section and f"({op.origin.section})"]))
            text = f"{indent}  {declared(op)} = {' '.join([op.opcode, *map(name, op.args)])}{attr}"
            yield f"{text}  ; {remark}" if remark and with_names else text
            for inner in op.blocks:
                yield from lines(inner, indent + "    ")
        yield f"{indent}yield {' '.join(map(name, block.results))}".rstrip()

    flags = " exported" * (function.is_exported and with_places) + " hot" * function.is_hot
    head = [f"function {function.name if with_names else ''}{flags}"]
    buffers = [f"  buffer @{buffer} {size}" for buffer, size in function.buffers.items()]
    return "\n".join([*head, *buffers, *lines(function.body, "  ")]) + "\n"


def _type(bits: int) -> str:
    return "ptr" if bits == POINTER else "none" if bits == NOTHING else f"u{bits}"
