"""OpenSSL's `evpciph` and `evpmd` files: a record is a paragraph that names its cipher or digest."""

import itertools
import re

from roundsmith.check.vector_files import values
from roundsmith.check.vector_files.names import MODE_NAMES
from roundsmith.check.vector_files.records import ASSIGNMENT, COMMENT, Record, field_of, lines_of, made_up
from roundsmith.dsl.diagnostics import Place, Source, error

SIGN = re.compile(r"^(?:Cipher|Digest)[ \t]*=[ \t]*(?![\da-f]*\s*$)[a-z][\w/-]{1,29}\s*$", re.M | re.I)

_NO_PART_OF_THE_TEST = ("title", "availablein", "fipsversion", "operation", "nextiv", "settaglate", "padding")
_WITH_MODE = re.compile(rf"(?:id-)?(.+?)-((?:ECB|{MODE_NAMES})\b.*)", re.IGNORECASE)


def records_of(source: Source) -> list[Record]:
    records: list[Record] = []
    lines = [line for line in lines_of(source) if line.text.strip() and not COMMENT.match(line.text)]
    # A file that was saved with doubled line ends has no paragraphs, so the names start the records.
    starts = itertools.accumulate(bool(SIGN.match(line.text.strip())) for line in lines)
    for number, group in itertools.groupby(zip(starts, lines, strict=True), lambda pair: pair[0]):
        record = _record([line for _, line in group])
        if number or record.fields:
            records.append(record)
    return records


def _record(lines: list[Place]) -> Record:
    record, pieces = Record(lines[0], format="openssl"), list[bytes]()
    for line in lines:
        if not (match := ASSIGNMENT.fullmatch(line.text)):
            raise error(line, "this line is not `Name = value`", "mend it, or start it with `#`")
        role, field = field_of(line, match)
        if SIGN.match(line.text.strip()):
            parts = _WITH_MODE.fullmatch(field.text)
            record.cipher = f"{parts[1]}/{parts[2].upper().replace('-', '/')}" if parts else field.text
        elif role == "result":
            record.test = "fail"
        elif field.name.lower() == "input":
            pieces.append(values.quoted_or_hex(field))
        elif role in ("ncopy", "count") and pieces:
            pieces[-1] = values.repeated(pieces[-1], values.number(field), field)
        elif role in record.fields:
            raise error(line, f"this record has {field.name} twice", "start each with `Cipher = name`")
        elif role not in _NO_PART_OF_THE_TEST:
            record.fields[role] = field
    if pieces:
        record.fields["input"] = made_up(lines[0], "Input", b"".join(pieces).hex())
    return record
