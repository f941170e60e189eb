"""The text of a file, however an editor saved it."""

import re

_WITHOUT_BOM = ["utf-8", "cp1252", "latin-1"]
"""In order of trial. Code is ASCII, so a wrong guess can only garble a comment, and the last never fails."""


def text_of(data: bytes) -> str:
    # This takes a third of the start of a child process, which reads no text.
    from bs4 import UnicodeDammit

    return normalised(UnicodeDammit(data or b"\n", user_encodings=_WITHOUT_BOM).unicode_markup or "")


def normalised(text: str) -> str:
    """DOS ended text with Ctrl-Z."""
    return re.sub("\r\n?", "\n", text.removeprefix("\ufeff").removesuffix("\x1a"))
