"""Output for people and for programs. Text from devices never reaches a terminal as control codes."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

import msgspec
from rich.cells import cell_len

_ENCODER = msgspec.json.Encoder(enc_hook=str, decimal_format="number")
_CONTROL_CODES = {code: repr(chr(code))[1:-1] for code in (*range(0x20), *range(0x7F, 0xA0))}


def json_text(value: object) -> str:
    return _ENCODER.encode(value).decode()


def print_json(value: object) -> None:
    print(msgspec.json.format(json_text(value)))


def print_table(rows: Sequence[Mapping[str, Any]], *, empty: str = "(no rows)") -> None:
    """Aligned columns, never cut or wrapped, so that a value can be copied."""
    if not rows:
        print(empty)
        return
    lines: list[Iterable[object]] = [rows[0].keys(), *(row.values() for row in rows)]
    cells = [[shown(value) for value in line] for line in lines]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    for line in cells:
        padded = (cell + " " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True))
        print("  ".join(padded).rstrip())


def shown(value: object) -> str:
    match value:
        case None:
            return ""
        case bytes():
            text = value.decode(errors="backslashreplace")
        case datetime():
            text = value.isoformat(" ", "milliseconds" if value.microsecond else "seconds")
        case dict() | list() | bool():
            text = json_text(value)
        case _:
            text = str(value)
    return text.translate(_CONTROL_CODES)


def note(text: str) -> None:
    """For the person, beside output that a program may be reading."""
    print(text, file=sys.stderr)
