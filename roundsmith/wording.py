"""Numbers and notices as a reader sees them."""

NOT_CONSTANT_TIME = (
    "This is the code of --no-constant-time, as in the papers. It may leak; `build`'s does not."
)


def number(value: float) -> str:
    return f"{value:,.1f}".removesuffix(".0")


def counted(count: float, noun: str) -> str:
    shown = number(count)
    return f"{shown} {noun}{'' if shown == '1' else 's'}"
