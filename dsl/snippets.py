"""Pieces of the user's own code, put together for a fix."""

from collections import Counter
from collections.abc import Iterable
from itertools import accumulate, pairwise

from roundsmith.dsl import syntax as s
from roundsmith.dsl.diagnostics import Place, one_line


def converted(kind: object, code: str) -> str:
    depths = list(accumulate((c == "(") - (c == ")") for c in code))
    is_grouped = code.startswith("(") and 0 not in depths[:-1]
    return f"{kind}{code}" if is_grouped else f"{kind}({code})"


def with_converted(kind: object, whole: Place, parts: Iterable[Place]) -> str:
    """The code of `whole`, with each of `parts`, which come in order, converted."""
    text, position, pieces = whole.source.text, whole.offset, []
    for part in parts:
        pieces += [text[position : part.offset], converted(kind, part.text)]
        position = part.offset + part.length
    return one_line("".join([*pieces, text[position : whole.offset + whole.length]]))


def listed(code: str) -> list[str]:
    """The items of `a, b`, with or without brackets around them. Any other code is one item."""
    depths = list(accumulate((c in "([{") - (c in ")]}") for c in code))
    if code.startswith(("(", "[")) and 0 not in depths[:-1]:
        inner = listed(code[1:-1].strip(" ,"))
        return inner if len(inner) > 1 else [code]
    cuts = [n for n, c in enumerate(code) if c == "," and not depths[n]]
    return [code[start + 1 : end].strip() for start, end in pairwise([-1, *cuts, len(code)])]


def masked(index: str, length: int) -> str:
    grouped = index if index.isidentifier() else converted("", index)
    return f"{grouped} & {length - 1:#x}" if length & (length - 1) == 0 else f"{grouped} % {length}"


def operand(node: s.Expr) -> str:
    """Its code, in a form that can stand beside any operator."""
    return f"({node.place.text})" if isinstance(node, s.Binary | s.Range | s.Choice) else node.place.text


def literal(node: s.Expr) -> int | None:
    """Its value, if that shows in the text, and so is the same for every param and trip of a loop."""
    return difference(node, s.Number(node.place, 0))


def difference(left: s.Expr, right: s.Expr) -> int | None:
    """`left - right`, if that shows in the text."""
    terms = _terms(left)
    terms.subtract(_terms(right))
    return None if any(factor for term, factor in terms.items() if term) else terms[""]


def _terms(node: s.Expr) -> Counter[str]:
    """A sum, as the factor of each piece of code in it. That of "" is its constant."""
    match node:
        case s.Number():
            return Counter({"": node.value})
        case s.Group(items=[inner]):
            return _terms(inner)
        case s.Unary(op="-"):
            return _scaled(_terms(node.operand), -1)
        case s.Binary(op="+" | "-"):
            terms = _terms(node.left)
            terms.update(_scaled(_terms(node.right), 1 if node.op == "+" else -1))
            return terms
        case (
            s.Binary(op="*", left=s.Number(value=factor), right=other)
            | s.Binary(op="*", left=other, right=s.Number(value=factor))
        ):
            return _scaled(_terms(other), factor)
    return Counter({node.place.text: 1})


def _scaled(terms: Counter[str], factor: int) -> Counter[str]:
    return Counter({term: factor * count for term, count in terms.items()})
