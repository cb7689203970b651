"""CSV in which no text from a device is a formula."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from datetime import tzinfo
from typing import Any, BinaryIO

import msgspec

from read_api.database import Row
from read_api.export.layout import Layout
from read_api.values import portable

# Where the list separator is ";" or a tab, a cell can begin in the middle of our field.
_FORMULA = re.compile(r"""(^|[;\t\r\n])(?=[\s"]*[=+\-@\uff1d\uff0b\uff0d\uff20])""")
_NUMBER = re.compile(r"[+-]?[0-9]+(\.[0-9]+)?([eE][+-]?[0-9]+)?")


def defused(text: str) -> str:
    """With an apostrophe before whatever a spreadsheet would run. A plain number is left alone."""
    return text if _NUMBER.fullmatch(text) else _FORMULA.sub(r"\1'", text)


def write_csv(file: BinaryIO, layout: Layout, batches: Iterable[Sequence[Row]], zone: tzinfo) -> None:
    _write(file, [[column.name for column in layout.columns]])
    for batch in batches:
        columns = zip(layout.columns, layout.transpose(batch), strict=True)
        _write(file, zip(*(_cells(column.type, values, zone) for column, values in columns), strict=True))


def _cells(kind: str, values: Sequence[Any], zone: tzinfo) -> Iterable[Any]:
    match kind:
        case "time":
            times: list[str] = msgspec.to_builtins([time.astimezone(zone) for time in values])
            return times
        case "text":
            return map({text: defused(text) for text in set(values) if text}.get, values)
        case "boolean":
            return map({True: "true", False: "false"}.get, values)
        case "numeric":
            return map(portable, values)
    return values


def _write(file: BinaryIO, rows: Iterable[Iterable[Any]]) -> None:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    file.write(text.getvalue().encode())
