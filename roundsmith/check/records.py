"""Cuts a vector file into records of named values. What the values mean is left to `vectors`."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from roundsmith.check.names import mode_mentioned
from roundsmith.dsl.diagnostics import Place, Source, error

_SYNONYMS = {
    "key": ("key", "keys"),
    "iv": ("iv", "nonce"),
    "aad": ("aad", "ad", "adata", "header"),
    "input": ("plaintext", "pt", "plain", "in", "msg", "message"),
    "output": ("ciphertext", "ct", "cipher", "out", "md", "digest"),
    "tag": ("tag", "mac"),
    "count": ("count", "i"),
}
_ROLES = {name: role for role, names in _SYNONYMS.items() for name in names}

_ASSIGNMENT = re.compile(r"\s*(?P<name>[A-Za-z][\w\[\]. -]*?)\s*=\s*(?P<value>.*?)\s*")
_LABELLED = re.compile(r"\s*(?P<name>[A-Za-z][\w ]*?)\s*:\s*(?P<value>.*?)\s*")
_CRYPTOPP = re.compile(r"^\s*(AlgorithmType|Test)\s*:", re.MULTILINE | re.IGNORECASE)
_SECTION = re.compile(r"\s*\[(.*)\]\s*")
_NOT_A_NAME = re.compile(r"ENCRYPT|DECRYPT|ECB|CBC|CTR|[CO]FB\d*|.*=.*", re.IGNORECASE)
_NESSIE_START = re.compile(r"\s*Set \d+, vector#", re.IGNORECASE)
_NAME = re.compile(r"\s*(?:Algorithm|Primitive) Name\s*:\s*(.+?)\s*", re.IGNORECASE)
_MONTE_CARLO = re.compile(
    r"\s*(Monte Carlo Test|#\s*(AESVS MCT|TDES Monte Carlo)|#.*Monte\" information)", re.I
)
_COMMENT = re.compile(r"\s*(#|//|/\*|;)")
_TRAILING_COMMENT = re.compile(r"\s+(#|//).*")
_RULE = re.compile(r"\s*[=*-]{3,}\s*")
_HEX = re.compile(r"[\s0-9a-fA-F]+")
_LOST_EQUALS = re.compile(rf"\s*({'|'.join(_ROLES)})[\s:]+[0-9a-f\s]{{8,}}", re.IGNORECASE)


@dataclass
class Field:
    name: str
    """As the file spells it."""
    parts: list[Place]
    """The value, one place for each of its lines."""

    @property
    def text(self) -> str:
        return " ".join(part.text for part in self.parts)


@dataclass
class Record:
    place: Place
    fields: dict[str, Field] = field(default_factory=dict)
    """By role (`key`, `input`, ...), or else by the name in lower case."""
    cipher: str = ""
    test: str = ""
    """`monte carlo`, `fail`, or the name of a Crypto++ test; in lower case."""
    cryptopp: bool = False
    mode: str = ""
    """The last that a comment or a heading above it mentions."""

    @property
    def origin(self) -> str:
        return f"{self.place.source.name}:{self.place.line}"


def split_records(source: Source) -> list[Record]:
    # `Place.text` splits its source on every use, so each line is a source of its own.
    lines = [
        Place(_Line(source.name, text), number, 1, len(text))
        for number, text in enumerate(source.text.split("\n"), 1)
    ]
    return _cryptopp_records(lines) if _CRYPTOPP.search(source.text) else _Assignments().records(lines)


class _Line(Source):
    def line(self, number: int) -> str:
        return self.text


def _within(line: Place, start: int, end: int) -> Place:
    return Place(line.source, line.line, start + 1, end - start)


def _field(line: Place, match: re.Match[str]) -> tuple[str, Field]:
    name = match["name"].lower()
    return _ROLES.get(name, name), Field(match["name"], [_within(line, *match.span("value"))])


def _cryptopp_records(lines: list[Place]) -> list[Record]:
    """A value holds until it is replaced, and each `Test:` line is a record."""
    records: list[Record] = []
    fields: dict[str, Field] = {}
    untested: Place | None = None
    continued: Field | None = None
    for line in lines:
        whole = line.text if '"' in line.text else _TRAILING_COMMENT.sub("", line.text)
        text = whole.rstrip().removesuffix("\\")
        if not text.strip() or _COMMENT.match(text):
            continue
        if continued:
            continued.parts.append(_within(line, 0, len(text)))
        elif match := _LABELLED.fullmatch(text):
            role, continued = _field(line, match)
            if role == "algorithmtype":
                fields = {}
            elif role == "test":
                values = {name: value for name, value in fields.items() if name != "name"}
                cipher = fields["name"].text if "name" in fields else ""
                records.append(Record(untested or line, values, cipher, match["value"].lower(), True))
                untested = None
            elif role not in ("source", "comment"):
                fields[role] = continued
                untested = untested or (line if role != "name" else None)
        else:
            raise error(
                line,
                "this line is not `Name: value`",
                "end the line before with `\\`, or start this with `#`",
            )
        if text == whole.rstrip():
            continued = None
    if untested:
        raise error(
            untested, "no `Test:` line follows these values", "add `Test: Encrypt`; is the file cut short?"
        )
    return records


class _Assignments:
    """`name = value` files: NIST's, NESSIE's, eSTREAM's and Botan's."""

    def __init__(self) -> None:
        self.done: list[Record] = []
        self.record: Record | None = None
        self.numbered = False
        self.last: Field | None = None
        self.inherited: dict[str, Field] = {}
        self.cipher = ""
        self.test = ""
        self.mode = ""

    def records(self, lines: list[Place]) -> list[Record]:
        for line in lines:
            self._read(line, _TRAILING_COMMENT.sub("", line.text))
        self._close()
        return self.done

    def _read(self, line: Place, text: str) -> None:
        # CBC, CFB and ECB are hex too.
        if not (_ASSIGNMENT.fullmatch(text) or _HEX.fullmatch(text)):
            self.mode = mode_mentioned(line.text) or self.mode
        if _MONTE_CARLO.match(line.text):
            self._close()
            self.test = "monte carlo"
        elif _COMMENT.match(line.text):
            pass
        elif not text.strip():
            if self.record and not self.numbered and "output" in self.record.fields:
                self._close()
        elif _NESSIE_START.match(text):
            self._open(line, numbered=True)
        elif match := _SECTION.fullmatch(text) or _NAME.fullmatch(text):
            self._close()
            self.inherited = {}
            if not _NOT_A_NAME.fullmatch(match[1].strip()):
                self.cipher = match[1].strip()
        elif match := _ASSIGNMENT.fullmatch(text):
            self._assign(line, *_field(line, match))
        elif self.record and text.strip().upper() == "FAIL":
            self.record.test = "fail"
        elif self.last and (_HEX.fullmatch(text) or _indent(text) >= self.last.parts[0].column - 1):
            self.last.parts.append(_within(line, 0, len(text)))
        elif _LOST_EQUALS.fullmatch(text) or (_HEX.fullmatch(text) and len(text.strip()) >= 8):
            raise error(line, "this value is not in the form `NAME = hex`", "write it as `KEY = 0011...`")
        elif not _RULE.fullmatch(text):
            self.last = None

    def _assign(self, line: Place, role: str, value: Field) -> None:
        if role == "keysize":
            self._close()
            self.inherited = {}
            return
        if role == "seed":
            self._close()
            self.test = "monte carlo"
            return
        if role == "count":
            self._open(line, numbered=True)
            return
        record = self.record
        if record is None or (role in record.fields and _has_answer(record)):
            record = self._open(line, numbered=False)
        elif role in record.fields:
            raise error(
                record.place, "this record has no ciphertext or digest", "add it, or delete the record"
            )
        record.fields[role] = self.last = value

    def _open(self, line: Place, numbered: bool) -> Record:
        # The AES files give the key or the plaintext once, before the first `I=`.
        if self.record and numbered and not self.numbered and not _has_answer(self.record):
            self.inherited, self.record = self.record.fields, None
        self._close()
        self.record, self.numbered = Record(line, {}, self.cipher, self.test, mode=self.mode), numbered
        return self.record

    def _close(self) -> None:
        if record := self.record:
            record.fields = self.inherited | record.fields
            self.done.append(record)
            # Botan gives a key once for the records that share it.
            output = record.fields.get("output")
            if output and output.name.lower() == "out" and "key" in record.fields:
                self.inherited = {"key": record.fields["key"]}
        self.record = self.last = None


def _has_answer(record: Record) -> bool:
    return any(role == "output" or role.startswith("stream[") for role in record.fields)


def _indent(text: str) -> int:
    return len(text) - len(text.lstrip())
