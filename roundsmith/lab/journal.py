"""Results go to this file as they come, so a run can be resumed. docs/scheduling.md gives the format."""

import json
from collections.abc import Mapping
from dataclasses import MISSING, asdict, fields
from pathlib import Path
from typing import Any, get_args, get_type_hints

from roundsmith.check import Status
from roundsmith.dsl.diagnostics import InputError, bad_input
from roundsmith.lab.trial import Row

FORMAT = 1
_HEADER = {"roundsmith": "lab", "format": FORMAT}
_REQUIRED = {field.name for field in fields(Row) if field.default is MISSING}


class Journal:
    """Lines are only ever added, each in one write. One that an interruption cut short is passed over."""

    def __init__(self, path: Path) -> None:
        self.path, self.rows = path, dict[str, Row]()
        try:
            lines = path.read_bytes().split(b"\n")
        except FileNotFoundError:
            lines = [b""]
        except OSError as failure:
            raise self._error(f"cannot read these results: {failure.strerror}") from None
        self._is_torn = bool(lines[-1])
        if lines == [b""]:
            self._append(_HEADER)
            return
        header, *entries = map(_parsed, lines)
        if header.get("roundsmith") != "lab":
            raise self._error("this is not a file of lab results")
        if header.get("format") != FORMAT:
            cause = f"this has format {header.get('format')}, and this release reads {FORMAT}"
            raise self._error(cause, "upgrade Roundsmith, or name another file with --results")
        kinds = get_type_hints(Row)
        for entry in entries:
            if isinstance(entry.get("key"), str) and _is_row(entry.get("row"), kinds):
                self.rows[entry["key"]] = Row(**entry["row"])

    def note_run(self, record: Mapping[str, object]) -> None:
        self._append({"run": record})

    def add(self, key: str | None, row: Row) -> None:
        """A row without a key is kept, but never used again."""
        self._append({"key": key, "row": asdict(row)})

    def _append(self, entry: Mapping[str, object]) -> None:
        try:
            with self.path.open("ab") as file:
                file.write(b"\n" * self._is_torn + json.dumps(entry).encode() + b"\n")
        except OSError as failure:
            raise self._error(f"cannot write results here: {failure.strerror}") from None
        self._is_torn = False

    def _error(self, cause: str, fix: str = "name another file with --results") -> InputError:
        return bad_input(self.path, cause, fix)


def _parsed(line: bytes) -> dict[str, Any]:
    try:
        entry = json.loads(line)
    except (ValueError, RecursionError):
        return {}
    return entry if isinstance(entry, dict) else {}


def _is_row(row: object, kinds: Mapping[str, Any]) -> bool:
    return (
        isinstance(row, dict)
        and _REQUIRED <= row.keys() <= kinds.keys()
        and all(row[k] in get_args(Status) if k == "check" else isinstance(row[k], kinds[k]) for k in row)
    )
