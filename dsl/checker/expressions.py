"""What each kind of expression means, types included."""

from dataclasses import replace

from roundsmith.dsl import syntax as s
from roundsmith.dsl import tree as t
from roundsmith.dsl.checker import (
    arithmetic,
    arrays,
    backwards,
    bit_fields,
    calls,
    foreign,
    narrowing,
    slips,
    variables,
    widths,
)
from roundsmith.dsl.checker.conversions import built, counter, make_array, make_tuple, mismatch, unify
from roundsmith.dsl.checker.frame import Frame
from roundsmith.dsl.checker.values import (
    Builtin,
    Callee,
    Checked,
    Instances,
    Local,
    Meaning,
    Namespace,
    Range,
    TypeName,
    Value,
    constant,
    integer,
    known_int,
)
from roundsmith.dsl.diagnostics import Place, error
from roundsmith.dsl.evaluator import out_of_range
from roundsmith.dsl.types import Array, Bool, Int, Tuple, Word, shape_of


def value(frame: Frame, node: s.Expr) -> Value:
    return as_value(frame, meaning(frame, node), node.place)


def as_value(frame: Frame, found: Meaning, place: Place) -> Value:
    if isinstance(found, Local):
        return frame.read(found, place)
    if isinstance(found, Range):
        return arrays.range_as_array(frame, found, place)
    if isinstance(found, Value):
        return found if found.place is place else replace(found, expr=replace(found.expr, place=place))
    if isinstance(found, Callee | Builtin | Checked):
        raise error(place, f"`{place.text}` is a function, not a value", f"call it: `{place.text}(...)`")
    if isinstance(found, TypeName):
        raise error(place, f"`{place.text}` is a type, not a value", "write a value, such as `0` or `[0; 4]`")
    fix = f"name something in it: `{place.text}.name`"
    raise error(place, f"`{place.text}` is an import, not a value", fix)


def range_or_value(frame: Frame, node: s.Expr) -> Range | Value:
    found = meaning(frame, node)
    return found if isinstance(found, Range) else as_value(frame, found, node.place)


def type_name(frame: Frame, node: s.Expr, at_boundary: bool = False) -> TypeName:
    found = meaning(frame, node)
    if not isinstance(found, TypeName):
        fix = "write one such as `u32`, `u8[16]` or `int`"
        raise error(node.place, f"`{node.place.text}` is not a type", fix)
    if found.order and not at_boundary:
        cause = "a byte order belongs only where bytes enter or leave an entry point"
        fix = f"write `{found.type}`; `bytes_le` and `join_be` convert inside a body"
        raise error(node.place, cause, fix)
    return found


def parameter_type(frame: Frame, node: s.Expr, is_entry: bool) -> TypeName:
    """A range stands for an int within it."""
    if not isinstance(node, s.Range):
        return type_name(frame, node, is_entry)
    if not is_entry:
        raise error(node.place, "only an entry point gives a range for an int", "write `int`")
    low, end = (known_int(value(frame, each), "the end of this range") for each in (node.start, node.stop))
    return TypeName(Int(low, end - (not node.inclusive)))


def condition(frame: Frame, node: s.Expr) -> Value:
    test = value(frame, node)
    if isinstance(test.type, Array):
        fix = "use `all(...)` or `any(...)`"
        raise error(node.place, "a condition is one bool, and this is an array", fix)
    if not isinstance(test.type, Bool):
        raise mismatch(test, Bool())
    return test


def meaning(frame: Frame, node: s.Expr) -> Meaning:
    frame.count_expression(node.place)
    found = _meaning(frame, node)
    if isinstance(found, Value) and found.is_constant and not isinstance(node, s.Name | s.Member):
        frame.count_elements(found.type, node.place)
    return narrowing.narrowed_length(frame, found) if isinstance(found, Value) else found


def _meaning(frame: Frame, node: s.Expr) -> Meaning:
    match node:
        case s.Name():
            variables.refuse_out_of_reach(frame, node)
            return frame.lookup(node)
        case s.Number():
            return integer(node.value, node.place)
        case s.Bytes():
            return constant(tuple(node.value), Array(Word(8), len(node.value)), node.place)
        case s.Group():
            return _group(frame, node)
        case s.ArrayLiteral():
            items = [value(frame, item) for item in node.items]
            array = make_array(unify(frame, items) if items else [], node.place)
            arithmetic.require_size(array.type, node.place)
            return widths.gathered(array, node.place, items)
        case s.Repeat():
            return _repeat(frame, node)
        case s.Comprehension():
            return _comprehension(frame, node)
        case s.Range():
            step = known_int(value(frame, node.step), "a step") if node.step else 1
            if node.step and step == 0:
                mend = "use a positive step, and `reverse` to go down"
                raise error(node.step.place, "a step cannot be 0", mend)
            start, stop = value(frame, node.start), value(frame, node.stop)
            over = arrays.make_range(frame, start, stop, node.inclusive, step, node.place)
            backwards.refuse(frame, node, start, stop, step)
            return over
        case s.Unary():
            operand = value(frame, node.operand)
            applied = arithmetic.unary(frame, node.op, operand, node.place)
            return widths.width_bound(applied, node.place, operand)
        case s.Binary(op="and" | "or"):
            settled = s.Name(node.place, "false" if node.op == "and" else "true")
            arms = (node.right, settled) if node.op == "and" else (settled, node.right)
            return _choice(frame, s.Choice(node.place, node.left, *arms), of_bools=True)
        case s.Binary():
            left, right = value(frame, node.left), value(frame, node.right)
            foreign.refuse_joined_words(frame, node, left, right)
            result = arithmetic.binary(frame, node.op, left, right, node.place)
            result = widths.tracked(result, node, left, right)
            slips.in_operator(frame, node, left, right, result)
            return result
        case s.Choice():
            return _choice(frame, node)
        case s.Call():
            return calls.call(frame, node)
        case s.Index():
            return _index(frame, node)
        case s.Member():
            owner = meaning(frame, node.base)
            if not isinstance(owner, Namespace):
                fix = "`.` reaches into an import; functions are called as `f(x)`"
                raise error(node.base.place, f"`{node.base.place.text}` is not an import", fix)
            return owner.module.member(node.name)
    raise AssertionError(node)


def _group(frame: Frame, node: s.Group) -> Meaning:
    first = meaning(frame, node.items[0])
    if len(node.items) == 1:
        if isinstance(first, Value):
            return widths.gathered(first, node.place, [as_value(frame, first, node.items[0].place)])
        return first
    if isinstance(first, TypeName):
        kinds = [type_name(frame, item) for item in node.items]
        if any(isinstance(kind.type, Tuple) or kind.length for kind in kinds):
            cause = "a tuple cannot hold a tuple, or an array of run-time length"
            raise error(node.place, cause, "use words, ints, bools and arrays of fixed length")
        return TypeName(Tuple(tuple(kind.type for kind in kinds)))
    items = [as_value(frame, first, node.items[0].place), *(value(frame, item) for item in node.items[1:])]
    return make_tuple(frame, items, node.place)


def _repeat(frame: Frame, node: s.Repeat) -> Value:
    before: list[t.Statement] = []
    item = frame.held(value(frame, node.item), before)
    length, run_time_length = arrays.longest(value(frame, node.count), "the length of an array")
    array = built(counter(length, node.place), length, item, node.place, run_time_length)
    arithmetic.require_size(array.type, node.place)
    return widths.gathered(frame.folded(frame.after(before, array)), node.place, [item])


def _comprehension(frame: Frame, node: s.Comprehension) -> Value:
    items: list[Value] = []

    def item_for(each: Value) -> Value:
        items.append(_item(frame, node, each))
        return items[-1]

    array = arrays.comprehension(frame, range_or_value(frame, node.over), item_for, node.flattens, node.place)
    return widths.gathered(array, node.place, items[-1:])


def _item(frame: Frame, node: s.Comprehension, each: Value) -> Value:
    before: list[t.Statement] = []
    with frame.scope():
        held = each if each.is_constant else frame.store(node.name.text, each, False, before)
        frame.define(node.name, held)
        return frame.after(before, value(frame, node.item))


def _choice(frame: Frame, node: s.Choice, of_bools: bool = False) -> Value:
    test, check = condition(frame, node.condition), condition if of_bools else value
    if test.number is not None:
        arm = check(frame, node.then if test.number else node.otherwise)
        return widths.gathered(arm, node.place, [arm])
    with narrowing.assuming(frame, node.condition, test, True):
        then = check(frame, node.then)
    with narrowing.assuming(frame, node.condition, test, False):
        otherwise = check(frame, node.otherwise)
    chosen = arithmetic.choose(frame, test, then, otherwise, node.place)
    return widths.gathered(chosen, node.place, [then, otherwise])


def _index(frame: Frame, node: s.Index) -> Meaning:
    base = meaning(frame, node.base)
    if isinstance(base, Callee):
        given = [meaning(frame, item) for item in node.items]
        generics = [g if isinstance(g, TypeName) else as_value(frame, g, node.place) for g in given]
        return replace(base, generics=tuple(generics))
    if len(node.items) > 1:
        fix = "write `a[i][j]`, or `a[[i, j]]`"
        raise error(node.items[1].place, "an array takes one index at a time", fix)
    item = node.items[0]
    if isinstance(base, TypeName):
        return _array_type(frame, node, base)
    if isinstance(base, Instances):
        position = known_int(value(frame, item), "the number of an instance")
        if not 0 <= position < len(base.items):
            raise out_of_range(item.place, position, len(base.items))
        return base.items[position]
    array = as_value(frame, base, node.base.place)
    if isinstance(array.type, Word):
        raise bit_fields.on_read(node, array.type)
    index = range_or_value(frame, item)
    if isinstance(index, Range):
        return arrays.slice_of(frame, array, index, item.place)
    return arrays.subscript(frame, array, index, node.place)


def _array_type(frame: Frame, node: s.Index, base: TypeName) -> TypeName:
    """Lengths are written from the outside in, so each further one goes inside those before it."""
    depth, root = 0, node.base
    while isinstance(root, s.Index):
        depth, root = depth + 1, root.base
    length, run_time_length = arrays.longest(value(frame, node.items[0]), "the length of an array")
    if (run_time_length and depth) or (base.length and not depth):
        cause = "only the first length of an array may follow the key or IV length"
        raise error(node.items[0].place, cause, "swap the lengths")
    kind = base.type
    for _ in range(depth):
        assert isinstance(kind, Array)
        kind = kind.element
    if isinstance(kind, Tuple):
        raise error(node.place, "an array cannot hold tuples", "use one array for each item")
    for size in reversed([*shape_of(base.type)[:depth], length]):
        kind = Array(kind, size)
    arithmetic.require_size(kind, node.place)
    return TypeName(kind, base.order, base.length or run_time_length)
