"""A list of devices, as a spreadsheet saves it."""

import csv
import io
import re
from pathlib import Path

from core import DroplessError
from core.registry import NewDevice

NAME_HEADINGS = ("name", "device", "device_name", "device_id")
_SEPARATORS = ",;\t|"
# What a spreadsheet leaves of a long serial number. It is a valid name only by accident.
_ROUNDED_NUMBER = re.compile(r"\d[.,]\d+E\+?\d+")


def read_devices(path: Path) -> list[NewDevice]:
    """One column holds the name, `publish` and `subscribe` hold filters, and every other is a label."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        separator, heading_line = _find_headings(path, text)
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
        rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
    except csv.Error as error:
        raise DroplessError(f"{path}: {error}", hint="look for a quotation mark that is not closed") from None
    except UnicodeDecodeError as error:
        raise DroplessError(f"{path}: {error}", hint='save it as "CSV UTF-8"') from None
    (_, first), *rows = [(line, row) for line, row in rows if line >= heading_line and any(row)]
    headings = list(map(_key, first))
    if twice := [heading for heading in headings if heading and headings.count(heading) > 1]:
        raise DroplessError(f"{path}: two columns are headed {twice[0]!r}", hint="rename one")
    devices = []
    for line, row in rows:
        if list(map(_key, row)) == headings:
            continue
        try:
            devices.append(_device(headings, row))
        except DroplessError as error:
            raise DroplessError(f"{path}, line {line}: {error}", hint="no device was added") from None
    if not devices:
        raise DroplessError(f"{path} has headings but no devices", hint="add a row for each device")
    return devices


def _key(heading: str) -> str:
    return "_".join(heading.lower().split())


def _find_headings(path: Path, text: str) -> tuple[str, int]:
    """The separator, and the line of the first row with a name's heading. A title may come before it."""
    for number, line in enumerate(text.split("\n", 20)[:20], 1):
        splits = {
            mark: next(csv.reader([line], delimiter=mark, skipinitialspace=True)) for mark in _SEPARATORS
        }
        fitting = [mark for mark, cells in splits.items() if set(map(_key, cells)) & set(NAME_HEADINGS)]
        if fitting:
            return max(fitting, key=lambda mark: len(splits[mark])), number
    raise DroplessError(
        f"{path}: no column is headed `name` or `device`", hint="put a row of headings above the devices"
    )


def _device(headings: list[str], row: list[str]) -> NewDevice:
    for column, cell in enumerate(row):
        if cell and not any(headings[column : column + 1]):
            raise DroplessError(f"{cell[:40]!r} is in a column with no heading", hint="give it one")
    cells = {heading: cell for heading, cell in zip(headings, row, strict=False) if cell}
    name = cells.pop(next(heading for heading in NAME_HEADINGS if heading in headings), "")
    if _ROUNDED_NUMBER.fullmatch(name):
        raise DroplessError(
            f"the name {name} is a number that the spreadsheet has rounded", hint="format the column as text"
        )
    publish, subscribe = cells.pop("publish", "").split(), cells.pop("subscribe", "").split()
    device = NewDevice(name, cells, publish, subscribe)
    device.check()
    return device
