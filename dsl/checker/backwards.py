"""Ranges whose ends are the wrong way round."""

from roundsmith.dsl import snippets
from roundsmith.dsl import syntax as s
from roundsmith.dsl.checker import scopes
from roundsmith.dsl.checker.frame import Frame
from roundsmith.dsl.checker.values import Value
from roundsmith.dsl.diagnostics import Diagnostic, SpecError


def refuse(frame: Frame, node: s.Range, start: Value, stop: Value, step: int) -> None:
    """Only a count-down, or a range that nothing can make run: one that a param empties may be meant so."""
    first, last, context = start.number, stop.number, frame.context
    if first is None or last is None:
        return
    if (overshoot := first - last if step > 0 else last - first) <= node.inclusive:
        if overshoot < node.inclusive:
            context.ranges_that_run.add(node)
        return
    if node not in context.fixed_ranges:
        lowest = snippets.literal(node.stop if step > 0 else node.start)
        starts_low = lowest is not None and 0 <= lowest <= 1 + node.inclusive
        is_count_down = starts_low and scopes.is_fixed(frame.module, node, settings_too=True)
        # An exclusive range whose index is not used may be there to run once for some setting.
        if is_count_down and (node.inclusive or _has_used_index(frame.module.file, node)):
            context.slips[node] = _diagnostic(frame, node, step)
        # No setting is meant to make a range that ends at 0 run, by starting it below 0.
        names = (inner for inner in s.walk(node) if isinstance(inner, s.Name))
        ends_at_zero = step > 0 and lowest == 0
        is_undeclared = ends_at_zero and not any(scopes.declarer(frame.module.file, name) for name in names)
        context.fixed_ranges[node] = scopes.is_fixed(frame.module, node) or (is_undeclared)
    if context.fixed_ranges[node]:
        raise SpecError([_diagnostic(frame, node, step)])


def _has_used_index(file: s.File, node: s.Range) -> bool:
    if not isinstance(loop := file.parents.get(node), s.For):
        return True
    names = (inner for statement in loop.body for inner in s.walk(statement) if isinstance(inner, s.Name))
    return any(name.text == loop.names[0].text for name in names)


def _diagnostic(frame: Frame, node: s.Range, step: int) -> Diagnostic:
    left, right, dots = node.start.place.text, node.stop.place.text, "..=" if node.inclusive else ".."
    if step < 0:
        upwards = f"{left}{dots}{right}" + f" step {-step}" * (step != -1)
        fix = f"write `reverse({upwards})` to go down, or `{upwards}` to go up"
        return Diagnostic(node.place, "this range is empty, since a negative step counts downwards", fix)
    stride = snippets.operand(node.step) if node.step else 1
    parent = frame.module.file.parents.get(node)
    if isinstance(parent, s.Call) and parent.callee.place.text == "reverse":
        upwards = f"{right}{dots}{left}{f' step {stride}' * (step != 1)}"
        fix = f"`reverse` takes the range upwards: write `{upwards}`"
    else:
        both = f"reverse({right}..={left})" if step == 1 else f"{left}..={right} step -{stride}"
        fix = f"write `{both}` to go down to {right}"
        if not node.inclusive:
            fix += f", or `{left}..{right} step -{stride}` to stop before it"
            fix += f", or `reverse({right}..{left})` to start below {left}" * (step == 1)
    return Diagnostic(node.place, "this range is empty, since a range counts upwards", fix)
