"""Python's values in the forms that reach PostgreSQL fastest."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from psycopg import Cursor, sql
from psycopg.types.numeric import Int8BinaryLoader

from core.postgres import Connection

# In binary, a timestamptz is an int8 of microseconds since 2000, so times need never become datetimes.
EPOCH_2000_US = 946_684_800 * 10**6
DAY_US = 86_400 * 10**6
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def as_datetime(microseconds: int) -> datetime:
    return _EPOCH + timedelta(microseconds=microseconds)


def as_microseconds(instant: datetime) -> int:
    return (instant - _EPOCH) // timedelta(microseconds=1)


def integers(values: Iterable[int]) -> str:
    """An array's literal. psycopg takes ten times as long over a list."""
    return "{" + ",".join(map(str, values)) + "}"


def integer_time_cursor(connection: Connection) -> Cursor[tuple[Any, ...]]:
    """It reads each timestamptz as microseconds since 2000, the way that they are written."""
    cursor = connection.cursor(binary=True)
    cursor.adapters.register_loader("timestamptz", Int8BinaryLoader)
    return cursor


def copy_rows(
    connection: Connection, table: str, columns: dict[str, str], rows: Iterable[Sequence[Any]]
) -> None:
    """Binary COPY into a table of the store schema. `columns` gives the type that each is sent as."""
    statement = sql.SQL("COPY {} ({}) FROM STDIN (FORMAT binary)").format(
        sql.Identifier("store", table), sql.SQL(", ").join(map(sql.Identifier, columns))
    )
    with connection.cursor().copy(statement) as copy:
        copy.set_types(list(columns.values()))
        write_row = copy.write_row
        for row in rows:
            write_row(row)
