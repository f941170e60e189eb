"""Forms from other languages and from papers, each with how it is written here.

They are looked for only in text that is refused anyway, so none can change what a spec means.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

from roundsmith.dsl.diagnostics import Diagnostic, Place, one_line

Match = re.Match[str]

_REACH = 300
"""How far from an error a habit may start or end."""
_LONGEST_QUOTE = 80
PRIMES = "'’′"  # noqa: RUF001


def _bracketed(depth: int) -> str:
    inner = f"|{_bracketed(depth - 1)}" if depth else ""
    return rf"[(\[](?:[^()\[\]]{inner})*+[)\]]"


_NAME = r"[A-Za-z_]\w*+"
_BRACKETED = _bracketed(4)
_POSTFIX = rf"(?:\w++|{_BRACKETED})(?:{_BRACKETED}|\.{_NAME})*+"
_OPERAND = rf"(?<![\w)\]])(?<![^.]\.)(?!(?:return|in|if|while|not|and|or)\b){_POSTFIX}"
_NEGATION = r"(?:(?<=[-+*/%^&|<>=(\[,])|(?<=[-+*/%^&|<>=(\[,] )|(?<=\breturn ))-"
_PART = rf"(?:[^()\[\]:,]|{_BRACKETED})*+"
_WORD = r"(?:u|uint)(?P<bits>[1-9]\d{0,2})(?:_t)?\b"
_COUNTING = re.compile(
    rf"""(?:\w+\ +)*(?P<name>{_NAME})\ *=(?P<start>[^;,]+);
    \ *(?P=name)\ *(?P<test><=?|>=?|!=)(?![<>])(?P<stop>(?:(?!\b(?:and|or)\b)[^;,=])+);
    \ *(?:(?P=name)\ *(?P<after>\+\+|--)|(?P<before>\+\+|--)\ *(?P=name)
        |(?P=name)\ *(?P<sign>[-+])=\ *(?P<step>\w+))\ *""",
    re.VERBOSE,
)


def _counting_loop(match: Match) -> str:
    if loop := _COUNTING.fullmatch(match[1].strip()):
        name, test, step = loop["name"], loop["test"], loop["step"] or "1"
        start, stop = loop["start"].strip(), loop["stop"].strip()
        goes_down = "-" in (loop["after"] or loop["before"] or loop["sign"])
        if (test, step, goes_down) == (">=", "1", True):
            return f"write `for {name} in reverse({stop}..={start})`"
        if test[0] == (">" if goes_down else "<") or (test, step) == ("!=", "1"):
            stride = f" step -{step}" if goes_down else "" if step == "1" else f" step {step}"
            return f"write `for {name} in {start}{'..=' if test in ('<=', '>=') else '..'}{stop}{stride}`"
    return "count with `for i in 0..n`, `for i in 0..n step 2` or `for i in reverse(0..n)`"


def _slice(match: Match) -> str:
    array, start, stop, step = ((part or "").strip() for part in match.groups())
    if (start, stop, step) == ("", "", "-1"):
        return f"write `reverse({array})`"
    if step.startswith("-"):
        return "take the slice upwards, `a[i..j]`, and put `reverse(...)` around it"
    if not step and re.fullmatch(r"\d{1,3} \d{1,3}", f"{start} {stop}") and int(start) > int(stop):
        field = f"u{int(start) - int(stop) + 1}({array} >> {stop})"
        return f"to read bits {start} down to {stop} of a word, write `{field}`"
    start, stop = (f"len({array}) - {end[1:]}" if end.startswith("-") else end for end in (start, stop))
    return f"write `{array}[{start or 0}..{stop or f'len({array})'}{step and f' step {step}'}]`"


def _parameters(match: Match) -> str:
    """As in Go, a name takes the type of the next one that has any."""
    rewritten: list[str] = []
    kind, is_guess = "", False
    for parameter in reversed(re.findall(rf"(?:[^(\[,]|{_BRACKETED})+", match["marked"][1:-1].strip(" ,"))):
        name, _, stated = map(str.strip, parameter.partition(":"))
        if in_c := re.fullmatch(rf"(?:const +)?{_WORD} +({_NAME})((?:{_BRACKETED})*)", name):
            name, stated = in_c[2], f"u{in_c[1]}{in_c[3]}"
        if not name.isidentifier():
            return "write each one as `name: type`"
        kind = stated or kind
        is_guess |= not kind
        rewritten.insert(0, f"{name}: {kind or 'u32'}")
    return f"write `({', '.join(rewritten)})`" + ", with the types that you mean for u32" * is_guess


def _braces(match: Match) -> str:
    code = " ".join(match["marked"].split()).replace("{", "[").replace("}", "]")
    if code.replace(" ", "") in ("[0]", "[]"):
        return "for n zeros write `[0; n]`; `state` and a `var` without a value are zero already"
    if len(code) > _LONGEST_QUOTE or code.count("[") != code.count("]"):
        return "put `[` in place of each `{`, and `]` in place of each `}`"
    return f"write `{code}`"


def _conversion(match: Match) -> str:
    code = match["code"]
    is_grouped = code.startswith("(") and re.fullmatch(_BRACKETED, code)
    return f"write `u{match['bits'] or 32}{code if is_grouped else f'({code})'}`"


class _Habit(NamedTuple):
    pattern: str
    """It must cover the error. The fix replaces the group `marked`, or else all of it."""
    cause: str
    fix: str | Callable[[Match], str]


_CONVERTS = "a type converts by being called"
_SYNTAX = (
    _Habit(
        rf"\bfor *\(((?=[^{{]*;)(?:[^()\[\]]|{_BRACKETED})*+)\)",
        "a `for` goes over a range or an array",
        _counting_loop,
    ),
    _Habit(rf"\bfor *\(([\w, ]+ in {_PART})\)", "a `for` has no parentheses", r"write `for \1`"),
    _Habit(r"\b(?P<marked>(?:let|var) +mut) +\w", "there is no `mut`: a `var` can change", "write `var`"),
    _Habit(r"\b(?P<marked>elif) +[\w(]", "there is no `elif`", "write `else if`"),
    _Habit(
        rf"({_OPERAND})(?:(\+)\+|(-)-)",
        "there is no operator that adds or takes away 1",
        r"write `\1 \2\3= 1`",
    ),
    _Habit(rf"(?P<code>(?:~|{_NEGATION})?{_OPERAND}) +as +(?:{_WORD}|usize\b)", _CONVERTS, _conversion),
    _Habit(rf"(?<![\w)\]])\( *{_WORD} *\) *(?P<code>~?{_POSTFIX})", _CONVERTS, _conversion),
    _Habit(
        rf"(?<![\w.])({_NAME}(?:\.{_NAME}|{_BRACKETED})*?)\[({_PART}):({_PART})(?::({_PART}))?\]",
        "a slice is written with `..`",
        _slice,
    ),
    _Habit(
        r"(?:(?<=[=(\[,])(?<![=!<>]=)|(?<=\breturn)) *(?P<marked>\{(?:[^{}]|\{[^{}]*+\})*+\}?)",
        "an array is written in square brackets",
        _braces,
    ),
    _Habit(
        rf"(?m:^ *|\bfn +)(?!(?:for|if|while)\b){_NAME} *(?:\[[\w, ]*\] *)?"
        rf"(?P<marked>(?=\((?:{_PART}(?::{_PART})?,)*? *\w{_PART}[,)]){_BRACKETED})(?= *(?:->|\{{))",
        "each parameter needs its own type, after its name",
        _parameters,
    ),
    _Habit(
        rf"(?:\b(?:const|param|type|state|fn|let|var|section|for|as) +(?:{_NAME} *, *)*|\b(?=[\w-]++ *:))"
        rf"(?P<marked>{_NAME}(?:-\w++)+)",
        "a name cannot have a `-`",
        lambda match: f"write `{match['marked'].replace('-', '_')}`, here and wherever it is used",
    ),
)
_HEADER = re.compile(
    r"\s*(?:(?:block|stream)\s+cipher|hash|mac|permutation)\s+([-+*/.\w\" \t]+?)\s*(?:[#;]|$)"
)
_DECLARING = re.compile(r"\s(?:param|keys|ivs|const|type|state|import|include|padding|limit)\s")

JOINS = ("||", "\u2016", "\u2225")
"""How papers write concatenation."""
_JOIN = "|".join(map(re.escape, JOINS))
_JOINED = re.compile(
    rf"""(?:[(\[{{,;]|(?<![=!<>])=|\breturn\b)\s*+
    (?P<chain>~?{_POSTFIX}(?:\s*+(?:{_JOIN})\s*+~?{_POSTFIX})++)
    (?=[ \t]*+(?:[)\],;}}]|[#\n](?:(?<=\#).*+)?(?:\s|\#.*+)*+[\w}})\]]))""",
    re.VERBOSE | re.ASCII,
)

CALLS = {
    name: code
    for names, code in {
        "rotl rol lrot lrotl rotleft leftrotate rotateleft": "{} <<< {}",
        "rotr ror rrot lrotr rotright rightrotate rotateright": "{} >>> {}",
        "shl lshift shiftleft": "{} << {}",
        "shr rshift shiftright": "{} >> {}",
        "xor": "{} ^ {}",
        "pow": "{}**{}",
        "wrappingadd": "{} + {}",
        "wrappingsub": "{} - {}",
        "wrappingmul": "{} * {}",
    }.items()
    for name in names.split()
}
"""Functions that are operators here, by their names in lower case, without `_` or a width."""

RANGES = {1: "0..{}", 2: "{}..{}", 3: "{}..{} step {}"}
"""For `range`, by the number of its arguments."""

_NAMES = {"True": "true", "False": "false", "reversed": "reverse"}


def in_syntax(text: str, offset: int, place_of: Callable[[int, int], Place]) -> Diagnostic | None:
    """The habit behind a syntax error at `offset` of `text`, which has no comments."""
    for habit in _SYNTAX:
        pattern, position = re.compile(habit.pattern), max(0, offset - _REACH)
        while (match := pattern.search(text, position, offset + _REACH)) and match.start() <= offset:
            if offset < match.end():
                fix = match.expand(habit.fix) if isinstance(habit.fix, str) else habit.fix(match)
                marked = match.span("marked" if "marked" in pattern.groupindex else 0)
                return Diagnostic(place_of(*marked), habit.cause, " ".join(fix.split()))
            position = match.start() + 1
    return None


def in_header(failure: Place) -> Diagnostic | None:
    """For a syntax error in the first line of code, whose name may be spelled as in the title of a paper."""
    match = _HEADER.match(failure.source.line(failure.line)[:_REACH])
    if not match or not match.start(1) < failure.column <= match.end(1) or _DECLARING.search(match[1]):
        return None
    name = re.sub(r"\W", "", re.sub(r"(?<=\d)\W+(?=\d)", "_", match[1].replace("+", "Plus")))
    place = Place(failure.source, failure.line, match.start(1) + 1, len(match[1]))
    cause = "a name has only letters, digits and `_`, and does not start with a digit"
    return Diagnostic(place, cause, f"write `{name if name.isidentifier() else f'Cipher{name}'}`")


def joining(sign: Place) -> Diagnostic:
    """For one of `JOINS`. Its place is the whole chain, where the operands are plain to see."""
    text, offset = sign.source.text, sign.offset
    place, operands = sign, ["a", "b"]
    position = max(0, offset - _REACH)
    while (match := _JOINED.search(text, position, offset + _REACH)) and match.start() < offset:
        start, end = match.span("chain")
        parts = [one_line(part).strip() for part in re.split(_JOIN, match["chain"])]
        if offset < end and all(re.fullmatch(f"~?{_POSTFIX}", part) for part in parts):
            line = sign.line - text.count("\n", start, offset)
            place = Place(sign.source, line, start - sign.source.line_starts[line - 1] + 1, end - start)
            operands = parts
        position = match.start() + 1
    fix = f"for words of one width, highest first, write `join_be([{', '.join(operands)}])`"
    fix += f"; for arrays write `{' ++ '.join(operands)}`"
    if sign.text == "||":
        fix += f"; for bools write `{' or '.join(operands)}`"
    note = "words of different widths are widened and shifted: `(u24(a) << 8) | u24(b)` for a u16 and a u8"
    return Diagnostic(place, f"`{sign.text}` is not part of the language", fix, (note,))


def in_name(name: Place) -> Diagnostic | None:
    """The habit behind a name that is not defined."""
    cause = f"`{name.text}` is not defined"
    for number, line in enumerate(name.source.text.split("\n"), 1):
        directive = rf"\s*(#\s*define\s+{re.escape(name.text)}\b(\(?)(.*))"
        if "define" in line and (match := re.match(directive, line)):
            body = re.split(r"//|/\*|#", match[3])[0].strip()
            value = re.sub(r"\b(0[xX][\da-fA-F]+|\d+)[uUlL]+\b", r"\1", body)
            fix = f"write `const {name.text} = {value or 1}`"
            if match[2]:
                fix = f"make it a function: `fn {name.text}(x: u32) -> u32 {{ return ... }}`"
            place = Place(name.source, number, match.start(1) + 1, len(match[1].rstrip()))
            note = f"it is used on line {name.line}"
            return Diagnostic(place, f"{cause}, since `#` makes this line a comment", fix, (note,))
    word = re.fullmatch(_WORD, name.text)
    ours = f"u{word['bits']}" if word else _NAMES.get(name.text)
    return Diagnostic(name, cause, f"write `{ours}`") if ours else None


def primed(name: Place) -> Diagnostic:
    stem = name.text.rstrip(PRIMES)
    fix = f"write `{stem}{'_prime' * min(3, len(name.text) - len(stem))}`, here and wherever it is used"
    return Diagnostic(name, "a name cannot have a prime", fix)


def hex_fix(digits: str, opening: str) -> str:
    """For what should be whole bytes of hex digits. `opening` is how the string starts."""
    pieces = [piece for piece in re.split(r"[\s,:_-]+|\\x|\b0[xX]", digits) if piece]
    joined = "".join(pieces)
    if stray := re.search(r"[^\da-fA-F]", joined):
        return f"`{stray[0]}` is not a hex digit"
    steps = []
    if prefix := re.search(r"\\x|\b0[xX]", digits):
        steps.append(f"drop {'each' if digits.count(prefix[0]) > 1 else 'the'} `{prefix[0]}`")
    if separator := re.search(r"[,:_-]", digits):
        steps.append(f"drop each `{separator[0]}`")
    if any(len(piece) % 2 for piece in pieces):
        return ", and ".join([*steps, 'write two digits for each byte, as in "01ab"'])
    code = f': write `{opening}{joined}"`' if len(joined) <= _LONGEST_QUOTE else ""
    return " and ".join(steps) + code
