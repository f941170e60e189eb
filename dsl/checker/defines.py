"""What `-D` sets."""

import contextlib
import operator
from collections.abc import Callable, Mapping
from pathlib import PurePath
from typing import SupportsIndex

from roundsmith.dsl import syntax as s
from roundsmith.dsl.checker.module import LENGTH_NAMES, Module
from roundsmith.dsl.checker.values import Value
from roundsmith.dsl.diagnostics import InputError
from roundsmith.dsl.types import Int

Defines = Mapping[str, int | str]


def resolve(
    defines: Defines, module_with: Callable[[dict[str, int]], Module], has_keys: bool
) -> dict[str, int | str]:
    """Only a param that stands for a spec is left with a string."""
    defines = {name: _plain(name, value) for name, value in defines.items()}
    numbers = {name: value for name, value in defines.items() if isinstance(value, int)}
    module = module_with(numbers)
    params = [name for name, node in module.definitions.items() if isinstance(node, s.Param)]
    params += ["key_bits"] * has_keys
    for name in defines:
        if name not in params:
            known = f"it has {', '.join(params)}" if params else "it has none"
            raise InputError(f"-D {name}: {module.file.source.name} has no param `{name}`; {known}")
    specs = {
        n for n, node in module.definitions.items() if isinstance(node, s.Param) and node.spec is not None
    }
    for name in specs.intersection(numbers):
        raise InputError(
            f"-D {name}: this param is a spec; give a built-in name, or the path of a .cipher file"
        )
    unsettled = {*LENGTH_NAMES, *defines.keys() - numbers.keys()}
    return {
        name: v if isinstance(v, int) or name in specs else _named(module, name, v, unsettled)
        for name, v in defines.items()
    }


def _plain(param: str, value: object) -> int | str:
    """NumPy's integers, enums and bools stand for their numbers."""
    if isinstance(value, str | PurePath):
        return str(value)
    if isinstance(value, SupportsIndex):
        with contextlib.suppress(TypeError):
            return int(operator.index(value))
    raise InputError(f"-D {param}: {value!r:.60} is no whole number; give one, or the name of a constant")


def _named(module: Module, param: str, name: str, unsettled: set[str]) -> int:
    given, node = f"-D {param}={name}", module.definitions.get(name)
    if isinstance(node, s.Const) and (behind := sorted(module.settings_behind(node) & unsettled)):
        raise InputError(f"{given}: `{name}` depends on `{behind[0]}`; give a number")
    if (number := _number(module, node)) is not None:
        return number
    constants = ((other, d) for other, d in module.definitions.items() if isinstance(d, s.Const))
    choices = [other for other, const in constants if isinstance(const.value, s.Number) and not const.type]
    advice = f"give a number or one of {', '.join(choices)}" if choices else "give a number"
    raise InputError(f"{given}: {module.file.source.name} has no int constant `{name}`; {advice}")


def _number(module: Module, node: s.Definition | None) -> int | None:
    value = module.member(node.name) if isinstance(node, s.Const) else None
    return value.number if isinstance(value, Value) and isinstance(value.type, Int) else None
