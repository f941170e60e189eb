"""Numbers as a reader sees them."""


def number(value: float) -> str:
    return f"{value:,.1f}".removesuffix(".0")


def counted(count: float, noun: str) -> str:
    shown = number(count)
    return f"{shown} {noun}{'' if shown == '1' else 's'}"
