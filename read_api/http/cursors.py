"""Cursors: where a page ended, and in answer to which question."""

import base64
import zlib
from datetime import UTC, datetime
from typing import Annotated

import msgspec

from core import DroplessError

_Instant = Annotated[datetime, msgspec.Meta(tz=True)]
_Integer = Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)]


class Cursor(msgspec.Struct, array_like=True, tag=1):
    """The tag is the format's version."""

    question: int  # A checksum of the other parameters.
    now: _Instant  # What "now" and "-2h" meant on the first page, so that the range stays put.
    time: _Instant | None = None
    numbers: tuple[_Integer, ...] = ()
    seen: Annotated[int, msgspec.Meta(ge=0, le=100_000)] = 0
    name: str = ""


def encode_cursor(cursor: Cursor) -> str:
    return base64.urlsafe_b64encode(msgspec.msgpack.encode(cursor)).decode().rstrip("=")


def open_cursor(text: str | None, question: str) -> Cursor:
    """With no text, the cursor of a first page."""
    checksum = zlib.crc32(question.encode())
    if text is None:
        return Cursor(checksum, datetime.now(UTC))
    try:
        cursor = msgspec.msgpack.decode(base64.urlsafe_b64decode(text + "=="), type=Cursor)
    except (ValueError, msgspec.DecodeError):
        cursor = None
    if cursor is None or cursor.question != checksum:
        raise DroplessError(
            "the cursor is not from this question",
            hint="pass a page's `next` unchanged, with the same parameters apart from `limit`",
        )
    return cursor
