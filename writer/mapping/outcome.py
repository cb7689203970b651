"""What deriving a message produces. Times are microseconds since 1970, UTC."""

from collections.abc import Sequence
from typing import Any, Literal

from msgspec import Struct

# Fates are bits, because the readings of one message can end differently. They are stored.
TYPED, EMPTY, UNMAPPED, DEAD_LETTER, REPEAT = 1, 2, 4, 8, 16

MEASUREMENTS = "measurements"  # The contract's own table. Its values are (value, text).

ColumnType = Literal["float", "integer", "numeric", "text", "boolean"]


class Column(Struct, frozen=True):
    """A float column takes float, integer takes an int of 64 bits, and numeric takes Decimal."""

    name: str
    type: ColumnType
    unit: str | None = None


class Identity(Struct, frozen=True, gc=False):
    """What makes two readings of one device, table, sensor and type the same reading."""

    key: str  # The id. Under a mapping also its id rule and, where rows inherit the id, the row's position.
    content: bytes  # What was sent, untouched by the mapping's rules: copies with one key should agree.


class Row(Struct, gc=False):
    table: str
    line: int  # Which reading of the message, from 1.
    time: int
    device_time: bool  # False when `time` is the arrival time.
    device: str
    sensor: str | None
    type: str | None  # Only measurements have one.
    values: tuple[Any, ...]  # In the order of the table's columns. Text holds no NUL and no lone surrogate.
    identity: Identity | None = None


class Problem(Struct, gc=False):
    """A dead letter."""

    line: int | None  # None when the whole message is at fault.
    reason: str  # One of a small fixed set, since it labels a metric.
    detail: str
    field: str | None = None
    mapping: str | None = None


class Outcome(Struct, gc=False):
    fates: int
    rows: Sequence[Row] = ()
    problems: Sequence[Problem] = ()
    unmapped_types: Sequence[str] = ()  # Contract readings whose object value no mapping claims.
    unread: Sequence[tuple[str, str]] = ()  # (mapping, path) of fields that the mapping does not read.


# Every Problem.reason.
MALFORMED = "malformed"  # The payload is not in the format that its topic calls for.
BREAKS_CONTRACT = "breaks_contract"  # It is JSON, but not a reading.
BAD_FIELD = "bad_field"  # The row is kept, with NULL there.
BAD_TIME = "bad_time"  # The row is kept, at its arrival time.
BAD_NAME = "bad_name"  # A device, sensor, type or id that cannot be one.
TOO_DEEP = "too_deep"
TOO_MANY_ROWS = "too_many_rows"
REASONS = (MALFORMED, BREAKS_CONTRACT, BAD_FIELD, BAD_TIME, BAD_NAME, TOO_DEEP, TOO_MANY_ROWS)
