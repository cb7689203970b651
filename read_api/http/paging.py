"""Cuts rows into pages."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Generic, TypeVar

import msgspec
from msgspec.structs import replace

from core import DroplessError
from read_api.database import Row, TooSlowError
from read_api.http.cursors import Cursor, encode_cursor
from read_api.http.parameters import Paged
from read_api.queries.walking import Position, position_after

PAGE_BYTES_MAX = 4_000_000  # A page ends with the item that passes this.

Item = TypeVar("Item")


@dataclass
class Page(Generic[Item]):
    items: list[Item]
    next: str | None


def position(asked: Paged, key: tuple[str, ...]) -> Position | None:
    cursor = asked.opened
    if cursor.time is None:
        return None
    if len(cursor.numbers) != len(key) - 1:
        raise DroplessError("the cursor is damaged", hint="pass a page's `next` unchanged")
    return Position((cursor.time, *cursor.numbers), cursor.seen)


def cursor_after(asked: Paged, **place: object) -> str:
    cursor: Cursor = replace(asked.opened, **place)
    return encode_cursor(cursor)


def page_in_time(
    rows: Iterable[Row], make: Callable[[Row], Item], asked: Paged, key: tuple[str, ...]
) -> Page[Item]:
    """`rows` begin after the cursor's position, and each begins with `key`."""
    taken: list[Row] = []
    items: list[Item] = []
    size = 0
    try:
        for row in rows:
            if len(taken) == asked.limit or size > PAGE_BYTES_MAX:
                break
            taken.append(row)
            items.append(make(row))
            size += len(msgspec.json.encode(items[-1]))
        else:
            return Page(items, None)
    except TooSlowError:
        if not taken:
            raise
    end = position_after(taken, len(key), position(asked, key))
    return Page(items, cursor_after(asked, time=end.key[0], numbers=end.key[1:], seen=end.seen))
