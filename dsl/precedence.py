"""Groups a flat chain of operators, and refuses those that readers would group differently."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from roundsmith.dsl import syntax
from roundsmith.dsl.diagnostics import Diagnostic, Place
from roundsmith.dsl.scan import Locator

COMPARISONS = frozenset({"==", "!=", "<", "<=", ">", ">="})
SHIFTS = frozenset({"<<", ">>", "<<<", ">>>"})
_ARITHMETIC = ({"+", "-"}, {"*", "/", "%"}, {"**"})


@dataclass(frozen=True)
class Operator:
    text: str
    place: Place

    @property
    def family(self) -> str:
        return "arithmetic" if any(self.text in level for level in _ARITHMETIC) else self.text


class Grouper:
    def __init__(self, locator: Locator, problems: list[Diagnostic]) -> None:
        self.locator = locator
        self.problems = problems

    def group(self, operands: Sequence[syntax.Expr], operators: Sequence[Operator]) -> syntax.Expr:
        if not operators:
            return operands[0]
        present = {operator.text for operator in operators}
        for logical in ("or", "and"):
            if logical in present:
                return self._split(operands, operators, {logical})
        first = operands[0]
        if isinstance(first, syntax.Unary) and first.op == "not":
            return self._negated(first, operands[1:], operators)
        if present & COMPARISONS:
            comparisons = [operator for operator in operators if operator.text in COMPARISONS]
            if len(comparisons) > 1:
                fix = "join them with `and`, as in `a < b and b < c`"
                self.problems.append(Diagnostic(comparisons[1].place, "comparisons do not chain", fix))
            return self._split(operands, operators, COMPARISONS)
        for position, (left, right) in enumerate(pairwise(operators)):
            if left.family != right.family or left.text in SHIFTS or left.text == right.text == "**":
                self._ambiguous(operands, operators, position + 1)
                return self._split(operands, operators, present)
        if present == {"**"} and isinstance(first, syntax.Unary):
            fix = f"write `({first.place.text}) ** n` or `{first.op}({first.operand.place.text} ** n)`"
            self.problems.append(Diagnostic(operators[0].place, "this power can be read in two ways", fix))
        return self._split(operands, operators, next((lv for lv in _ARITHMETIC if lv & present), present))

    def _negated(
        self, first: syntax.Expr, rest: Sequence[syntax.Expr], operators: Sequence[Operator]
    ) -> syntax.Expr:
        """`not` covers the whole chain, though the grammar gave it only the first operand."""
        places = []
        while isinstance(first, syntax.Unary) and first.op == "not":
            places.append(first.place)
            first = first.operand
        result = self.group([first, *rest], operators)
        for place in reversed(places):
            result = syntax.Unary(self.locator.spanning(place, result.place), "not", result)
        return result

    def _split(
        self, operands: Sequence[syntax.Expr], operators: Sequence[Operator], level: set[str] | frozenset[str]
    ) -> syntax.Expr:
        cuts = [position for position, operator in enumerate(operators) if operator.text in level]
        result = self.group(operands[: cuts[0] + 1], operators[: cuts[0]])
        for cut, end in zip(cuts, [*cuts[1:], len(operators)], strict=True):
            right = self.group(operands[cut + 1 : end + 1], operators[cut + 1 : end])
            place = self.locator.spanning(result.place, right.place)
            result = syntax.Binary(place, operators[cut].text, result, right)
        return result

    def _ambiguous(self, operands: Sequence[syntax.Expr], operators: Sequence[Operator], middle: int) -> None:
        """Two operators claim `operands[middle]`. Each reading keeps a run of one family together."""
        left, right = operators[middle - 1], operators[middle]
        first, last = middle - 1, middle + 1
        if left.family != right.family:
            first = 0
            while last < len(operators) and operators[last].family == right.family not in SHIFTS:
                last += 1

        def code(start: int, end: int) -> str:
            return self.locator.spanning(operands[start].place, operands[end].place).text

        if left.text in SHIFTS and right.text in SHIFTS:
            cause = "shifts and rotates do not chain without parentheses"
        else:
            cause = f"`{left.text}` and `{right.text}` need parentheses to say which comes first"
        fix = f"write `({code(first, middle)}) {right.text} {code(middle + 1, last)}`"
        fix += f" or `{code(first, middle - 1)} {left.text} ({code(middle, last)})`"
        place = right.place
        for cut in (middle - 1, middle):
            base, exponent = operands[cut : cut + 2]
            if operators[cut].text == "^" and _reads_as_power(base, exponent):
                place = self.locator.spanning(base.place, exponent.place)
                fix = f"`^` is xor: for a power write `{base.place.text}**{exponent.place.text}`; else {fix}"
                break
        self.problems.append(Diagnostic(place, cause, fix))


def _reads_as_power(base: syntax.Expr, exponent: syntax.Expr) -> bool:
    return base.place.text == "2" or (base.place.text.isdecimal() and exponent.place.text.isdecimal())
