"""Code that has a meaning, but not the one that anybody who types it intends.

Each rule refuses only what no param, key length, loop or caller could make sensible: stored specs must keep
working. Slips are reported once nothing else is wrong, since another error near one says more.
"""

from collections import Counter
from collections.abc import Iterator, Sequence

from roundsmith.dsl import syntax as s
from roundsmith.dsl import tree as t
from roundsmith.dsl.checker import scopes, widths
from roundsmith.dsl.checker.conversions import numbers
from roundsmith.dsl.checker.frame import Frame
from roundsmith.dsl.checker.values import Value
from roundsmith.dsl.diagnostics import Diagnostic, Place, error
from roundsmith.dsl.types import Word, scalar_of

_USUAL_BASES = (2, 10, 256, 65536)


def in_operator(frame: Frame, node: s.Binary, left: Value, right: Value, result: Value) -> None:
    if frame.module.file.source.is_library:
        return
    if node.op == "^" and right.holds_ints:
        _power(frame, node, left)
    elif node.op in ("<<", ">>"):
        _empty_shift(frame, node, left, right, result)


def in_assignment(frame: Frame, node: s.Assign, target: Value, count: Value) -> None:
    if node.op in ("<<", ">>") and (word := _outshifted(frame, node.values[0], target, count)):
        cause = f"shifting a {word} by {count.number} always gives 0"
        _note(frame, node, cause, f"shift by less than {word.bits}, or use a wider word")


def in_conversion(frame: Frame, node: s.Call, word: Word) -> None:
    for literal, number in _literals(node.arguments[0]):
        if not ~word.mask <= number <= word.mask and scopes.is_fixed(frame.module, node.callee):
            low = f"{number & word.mask:#x}" if "x" in literal.place.text.lower() else number & word.mask
            fix = f"check its digits, or use a wider word; if only its low bits are meant, write `{low}`"
            _note(frame, literal, f"{literal.place.text} does not fit in {word}", fix)
            return


def in_library_call(frame: Frame, node: s.Call, name: str, arguments: Sequence[Value]) -> None:
    if name == "bit" and (word := _outshifted(frame, node.arguments[1], *arguments)):
        cause = f"a {word} has no bit {arguments[1].number}, so this is always 0"
        fix = f"bits are numbered from 0 to {word.bits - 1}; use one of those, or a wider word"
        _note(frame, node.arguments[1], cause, fix)


def require_permutation(frame: Frame, name: str, table: Value) -> None:
    """A table that comes from the key cannot be checked. One of ints is known once its loop is unrolled."""
    if not isinstance(table.expr, t.Const):
        if table.holds_ints and frame.context.is_attempt and not frame.is_static:
            raise error(table.place, "this table is not known", "give a constant")
        return
    entries = numbers(table.expr.value)
    repeated = [entry for entry, count in Counter(entries).items() if count > 1]
    if repeated and all(0 <= entry < len(entries) for entry in entries):
        first = entries.index(repeated[0])
        second, missing = entries.index(repeated[0], first + 1), min(set(range(len(entries))) - {*entries})
        twice = f"{repeated[0]} ({repeated[0]:#x}) at both {first} and {second}"
        cause = f"`{name}` takes a permutation, and this table has {twice}, and no {missing} ({missing:#x})"
        fix = "correct one of those entries; for a table that is meant to repeat a value, write a loop"
        raise error(table.place, cause, fix)


def in_declaration(frame: Frame, node: s.Declare) -> None:
    """A name that hides one outside its block and is never read was meant for an assignment."""
    file = frame.module.file
    if file.source.is_library or node in frame.context.seen_declarations:
        return
    frame.context.seen_declarations.add(node)
    for name in node.names:
        is_state = isinstance(frame.module.definitions.get(name.text), s.State)
        if name.text in frame.scopes[-1] or not (frame.find(name.text) or is_state):
            continue
        hidden = scopes.declarer(file, name)
        is_assignable = hidden is None or (isinstance(hidden, s.Declare) and hidden.mutable)
        is_update = any(use.text == name.text for value in node.values for use in _names(value))
        if _is_read(file, node, name.text) or (hidden and not _outlives(file, hidden, node, name.text)):
            continue
        is_unpacking = any(_is_read(file, node, other.text) for other in node.names)
        if is_update or (is_assignable and (len(node.values) > 1 or not is_unpacking)):
            other = _described(hidden)
            cause = f"this `{name.text}` hides {other}, which it does not change, and is never read"
            fix = f"to change that one, leave out `{'var' if node.mutable else 'let'}` here"
            if not is_assignable:
                fix += f", and make it a `var`, as with `var {name.text} = {name.text}` before this block"
            _note(frame, name, cause, f"{fix}; to drop the value, name it `_`")


def _note(frame: Frame, node: s.Node, cause: str, fix: str, place: Place | None = None) -> None:
    frame.context.slips.setdefault(node, Diagnostic(place or node.place, cause, fix))


def _power(frame: Frame, node: s.Binary, left: Value) -> None:
    base, exponent = node.left, node.right
    in_chain = _is_xor(base) or _is_xor(frame.module.file.parents.get(node))
    if isinstance(base, s.Binary) and _is_xor(base):
        if _is_tight(base.left, base.right):
            return
        base = base.right
    is_tight, digits = _is_tight(base, exponent), _decimal(exponent)
    if isinstance(exponent, s.Number) and digits is None:
        return
    converted = base.arguments[0] if isinstance(base, s.Call) and len(base.arguments) == 1 else None
    if _decimal(base) in _USUAL_BASES:
        is_power = is_tight or (not in_chain and scopes.is_fixed(frame.module, exponent, settings_too=True))
    elif converted and _decimal(converted) == 2 and left.number == 2:
        is_power = is_tight
    else:
        is_constant = isinstance(base, s.Name) and left.holds_ints and not frame.find(base.text)
        is_power = is_tight and (digits or 0) > 1 and ((_decimal(base) or 0) > 1 or is_constant)
    if is_power:
        code = f"{(converted or base).place.text}**{exponent.place.text}"
        if isinstance(base, s.Call):
            code = f"{base.callee.place.text}({code})"
        elif in_chain:
            code = f"({code})"
        is_literal = _decimal(base) is not None
        as_xor = f"{f'{_decimal(base):#x}' if is_literal else base.place.text} ^ {exponent.place.text}"
        fix = f"for a power, write `{code}`; for the xor, write `{as_xor}`"
        _note(frame, node, "`^` is xor, not a power", fix, base.place.through(exponent.place))


def _is_xor(node: s.Node | None) -> bool:
    return isinstance(node, s.Binary) and node.op == "^"


def _is_tight(left: s.Node, right: s.Node) -> bool:
    return right.place.offset == left.place.offset + left.place.length + 1


def _decimal(node: s.Node) -> int | None:
    is_decimal = isinstance(node, s.Number) and node.place.text.replace("_", "").isdigit()
    return node.value if isinstance(node, s.Number) and is_decimal else None


def _empty_shift(frame: Frame, node: s.Binary, left: Value, count: Value, result: Value) -> None:
    if not (word := _outshifted(frame, node.right, left, count)):
        return
    fix = f"shift by less than {word.bits}"
    if node.op == "<<" and (wider := widths.holding(word.mask << min(count.span.high, 128), word)):
        fix = f"widen first: write `{widths.widened(result, wider)}`; or {fix}"
    _note(frame, node, f"shifting a {word} by {count.number} always gives 0", fix)


def _outshifted(frame: Frame, node: s.Expr, value: Value, count: Value) -> Word | None:
    """The value's word, if the count is its width or more wherever this code is used."""
    word = scalar_of(value.type)
    if not isinstance(word, Word) or (count.number or 0) < word.bits or frame.module.file.source.is_library:
        return None
    return word if scopes.is_fixed(frame.module, node) and not _widths_vary(frame, node) else None


def _widths_vary(frame: Frame, node: s.Node) -> bool:
    file = frame.module.file
    *_, own = scopes.around(file, node)
    if isinstance(own, s.Function) and own.generics:
        return True
    others = [each for each in file.declarations if not (isinstance(each, s.Function) and each.generics)]
    calls = (node for declaration in others for node in s.walk(declaration) if isinstance(node, s.Call))
    return any(call.callee.place.text == "u" and not scopes.is_fixed(frame.module, call) for call in calls)


def _literals(node: s.Expr) -> Iterator[tuple[s.Expr, int]]:
    """Those that are the expression's value or its elements, with no arithmetic between."""
    match node:
        case s.Number(value=number):
            yield node, number
        case s.Unary(op="-", operand=s.Number(value=number)):
            yield node, -number
        case s.Group(items=items) | s.ArrayLiteral(items=items):
            for item in items:
                yield from _literals(item)
        case s.Repeat(item=item) | s.Comprehension(item=item):
            yield from _literals(item)
        case s.Binary(op="++", left=first, right=second) | s.Choice(then=first, otherwise=second):
            yield from (*_literals(first), *_literals(second))


def _names(node: s.Node) -> Iterator[s.Name]:
    return (inner for inner in s.walk(node) if isinstance(inner, s.Name))


def _reads(file: s.File, declarer: s.Node, text: str, within: Sequence[s.Node]) -> Iterator[s.Name]:
    """Uses that only feed the variable itself do not count."""
    for use in (use for statement in within for use in _names(statement) if use.text == text):
        statement = next((node for node in scopes.around(file, use) if isinstance(node, s.Statement)), None)
        if isinstance(statement, s.Declare | s.For) and use in statement.names:
            continue
        if isinstance(statement, s.Assign):
            targets = [scopes.root_of(target) for target in statement.targets]
            if use in targets or all(target.place.text == text for target in targets):
                continue
        if scopes.declarer(file, use) is declarer:
            yield use


def _is_read(file: s.File, node: s.Declare, text: str) -> bool:
    return any(_reads(file, node, text, scopes.rest_of_scope(file, node)[1:]))


def _outlives(file: s.File, hidden: s.Node, node: s.Declare, text: str) -> bool:
    """Whether a change to the hidden name could have been seen: after the block, or in a later trip."""
    outer = [*scopes.around(file, node)]
    loops = [each for each in outer if isinstance(each, s.For | s.While)]
    start = min([node.place.offset, *(loop.place.offset for loop in loops if loop is not hidden)])
    return any(use.place.offset >= start for use in _reads(file, hidden, text, outer[-1:]))


def _described(hidden: s.Node | None) -> str:
    return f"the one of line {hidden.place.line}" if hidden else "the state of that name"
