"""Prepares a spec for the parser: checks its characters and brackets, and decides which line ends count.

The result has every character where it was, so offsets into it are offsets into the source.
"""

import bisect
import re
import unicodedata

from roundsmith.dsl import habits, limits
from roundsmith.dsl.diagnostics import Diagnostic, Place, Source, SpecError, error

_PIECES = re.compile(
    rf"""(?P<comment>\#[^\n]*)
      | (?P<hex>\bhex"[^"]*")
      | (?P<string>"[^"\n]*")
      | (?P<open>[(\[{{]) | (?P<close>[)\]}}]) | (?P<end>\n) | (?P<blank>[ \t]+)
      | (?P<foreign>//|/\*|&&|\|\||!(?!=)|:=)
      | (?P<primed>[A-Za-z_]\w*+[{habits.PRIMES}]++(?!\w))
      | (?P<code>\w+|[-+*/%^&|~<>=!.,:;])
      | (?P<stray>.)""",
    re.VERBOSE | re.ASCII | re.DOTALL,
)
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_WANTS_MORE = frozenset([*"-+*/%^&|~<>=,", "and", "or", "not"])
CONTINUES = frozenset([*"-+*/%^&|<>{", "and", "or", "else"])

_INSTEAD = {
    typed: f"type {replacement}"
    for characters, replacement in {
        ("⊕", "⨁", "⊻"): "`^`",
        ("−", "–", "—", "‐", "‑", "⊟"): "`-`",  # noqa: RUF001
        ("⊞",): "`+`",
        ("×", "·", "∗", "⋅", "⊠"): "`*`",  # noqa: RUF001
        ("“", "”", "„", "'"): 'a straight double quote, `"`',
        ("‘", "’"): "a straight double quote, `\"`, or inside a string `'`",  # noqa: RUF001
        ("⋘",): "`<<<`",
        ("⋙",): "`>>>`",
        ("≪", "«"): "`<<`",
        ("≫", "»"): "`>>`",
        ("∧",): "`&`",
        ("∨",): "`|`",  # noqa: RUF001
        ("¬", "∼"): "`~`",  # noqa: RUF001
        ("←", ":="): "`=`",
        ("→",): "`->`",
        ("≤",): "`<=`",
        ("≥",): "`>=`",
        ("≠",): "`!=`",
        ("…",): "`..`",
        ("²",): "`**2`",
        ("ˆ",): "`^`",  # noqa: RUF001
        ("//", "/*"): "`#` to start a comment; `/` already floors",
        ("&&",): "`and`",
        ("!",): "`not` for a bool, or `~` for the bits of a word",
        ("?",): "`if c { a } else { b }`",
    }.items()
    for typed in characters
}


class Locator:
    """Turns offsets into places."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.line_starts = source.line_starts

    def place(self, start: int, end: int) -> Place:
        line = bisect.bisect_right(self.line_starts, start)
        return Place(self.source, line, start - self.line_starts[line - 1] + 1, end - start)

    def spanning(self, first: Place, last: Place) -> Place:
        return first.through(last)


def prepare(locator: Locator) -> str:
    output: list[str] = []
    problems: list[Diagnostic] = []
    open_brackets: list[re.Match[str]] = []
    pending_ends: list[int] = []
    previous = ""
    foreign_line = quote_line = 0
    for match in _PIECES.finditer(locator.source.text):
        kind, text = match.lastgroup, match.group()
        if kind in ("comment", "blank"):
            output.append(" " * len(text))
            continue
        if kind == "end":
            in_list = bool(open_brackets) and open_brackets[-1].group() != "{"
            if not in_list and previous not in _WANTS_MORE:
                pending_ends.append(len(output))
            output.append(" ")
            continue
        if pending_ends and text not in CONTINUES:
            output[pending_ends[0]] = "\n"
        pending_ends.clear()
        previous = text
        output.append(text)
        # After a bad character, a bracket may be in a comment or string of another language.
        if kind == "code" or (problems and kind in ("open", "close")):
            continue
        place = locator.place(*match.span())
        if kind == "open":
            open_brackets.append(match)
            if len(open_brackets) > limits.NESTING:
                cause = f"brackets are nested more than {limits.NESTING} deep"
                raise error(place, cause, "name an inner part with `let`")
        elif kind == "close":
            _close(locator, open_brackets, match)
        elif kind in ("stray", "foreign", "primed") and place.line != foreign_line:
            if kind == "primed" and place.line == quote_line:
                # The end of a string in single quotes.
                kind, text, place = "stray", text[-1], locator.place(match.end() - 1, match.end())
            if text not in habits.JOINS:
                problems.append(habits.primed(place) if kind == "primed" else bad_character(place, text))
            elif (chain := habits.joining(place)) not in problems:
                problems.append(chain)
            if text in ("'", "\u2018"):
                quote_line = place.line
            if text in ("//", "/*"):
                foreign_line = place.line
            if len(problems) >= limits.ERRORS:
                break
    if problems:
        raise SpecError(problems)
    if open_brackets:
        bracket = open_brackets[-1].group()
        place = locator.place(*open_brackets[-1].span())
        raise error(place, f"this `{bracket}` is never closed", f"add the missing `{_CLOSERS[bracket]}`")
    return "".join(output)


def _close(locator: Locator, open_brackets: list[re.Match[str]], closer: re.Match[str]) -> None:
    if not open_brackets:
        raise error(locator.place(*closer.span()), f"this `{closer.group()}` closes nothing", "remove it")
    opener = open_brackets.pop()
    wanted = _CLOSERS[opener.group()]
    if closer.group() != wanted:
        line = locator.place(*closer.span()).line
        cause = f"this `{opener.group()}` is still open at the `{closer.group()}` on line {line}"
        raise error(locator.place(*opener.span()), cause, f"close it with `{wanted}`")


def bad_character(place: Place, text: str) -> Diagnostic:
    if text == '"':
        return Diagnostic(place, "this string is not closed on its line", 'end it with `"`')
    shown = f"`{text}`"
    if not (text.isascii() and text.isprintable()):
        name = unicodedata.name(text, "a control character").lower()
        shown = f"{shown if text.isprintable() else 'this character'} (U+{ord(text):04X}, {name})"
    fix = "spell names with the letters a to z, digits and `_`" if text.isalnum() else "remove it"
    if text.isspace():
        fix = "type an ordinary space"
    elif (plain := unicodedata.normalize("NFKC", text)) != text and plain.isascii() and plain.strip():
        fix = f"type `{plain}`"
    return Diagnostic(place, f"{shown} is not part of the language", _INSTEAD.get(text, fix))
