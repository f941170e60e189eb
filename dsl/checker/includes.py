"""`include`: one spec as part of another, with other defaults for its params."""

from dataclasses import replace

from roundsmith.dsl import syntax as s
from roundsmith.dsl.checker.module import suggestion
from roundsmith.dsl.diagnostics import error
from roundsmith.dsl.signature import NOUNS


def merged(file: s.File, node: s.Include, other: s.File) -> s.File:
    """The other's first line and vectors are left out, and so is any line that the includer has too."""
    if file.kind and other.kind and file.kind != other.kind:
        cause = f"{other.source.name} is {NOUNS[other.kind]}, and this spec is {NOUNS[file.kind]}"
        raise error(node.place, cause, "give both the same kind, or use `import`")
    params = {each.name.text: each for each in other.declarations if isinstance(each, s.Param)}
    changed: dict[s.Node, s.Node] = {}
    for setting in node.settings:
        if (param := params.get(name := setting.name.text)) is None:
            raise error(setting.place, f"{other.source.name} has no param `{name}`", suggestion(name, params))
        changed[param] = new = replace(param, value=setting.value, included=param.included or param)
        if (param.spec is None) != (new.spec is None):
            wanted = "an int" if param.spec is None else 'a spec in quotes, such as "my.cipher"'
            raise error(setting.value.place, f"this does not suit the param `{name}`", f"give {wanted}")
    own = set(map(_line, file.declarations)) - {""}
    kept = (each for each in other.declarations if not isinstance(each, s.Header | s.Vector))
    taken = [changed.get(each, each) for each in kept if _line(each) not in own]
    at = file.declarations.index(node)
    return s.File(file.source, (*file.declarations[:at], *taken, *file.declarations[at + 1 :]))


def _line(node: s.Node) -> str:
    return node.keyword if isinstance(node, s.Lengths) else "limit" if isinstance(node, s.Limit) else ""
