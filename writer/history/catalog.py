"""The tables that hold history, their partitions, and the locks that guard them."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from psycopg import sql

from core.postgres import Connection, load_queries

SQL = load_queries(__package__, "catalog.sql")


@dataclass(frozen=True)
class Packable:
    """A table of rows in the store schema. Its blocks are in another, with `packed_` before its name."""

    name: str
    key: str  # A block's rows share it.
    time: str
    message_id: str
    table_id: int | None = None  # Of typed rows.

    @property
    def packed(self) -> str:
        return f"packed_{self.name}"

    def statement(self, template: str, **parts: sql.Composable) -> sql.Composed:
        return sql.SQL(template).format(
            rows=sql.Identifier("store", self.name),
            blocks=sql.Identifier("store", self.packed),
            key=sql.Identifier(self.key),
            time=sql.Identifier(self.time),
            message_id=sql.Identifier(self.message_id),
            **parts,
        )


RAW = Packable("messages", "device_id", "received_at", "id")


def typed(table_id: int) -> Packable:
    return Packable(f"typed_{table_id}", "series_id", "time", "message_id", table_id)


def packables(connection: Connection) -> list[Packable]:
    return [RAW, *(typed(table_id) for (table_id,) in connection.execute(SQL["typed_tables"]))]


class Partition(NamedTuple):
    parent: str
    name: str
    day: int  # Its first, counted from 1970.
    heap_bytes: int


def partitions(connection: Connection, parent: str) -> list[Partition]:
    return [Partition(parent, *row) for row in connection.execute(SQL["partitions"], [f"store.{parent}"])]


class Field(NamedTuple):
    name: str
    type: str
    packed_type: str


def fields(connection: Connection, table: Packable) -> list[Field]:
    """The columns that a block has arrays for. They hold until the caller's transaction ends."""
    connection.execute(table.statement(SQL["hold_columns"]))
    names = {"rows": f"store.{table.name}", "blocks": f"store.{table.packed}", "key": table.key}
    return [Field(*row) for row in connection.execute(SQL["fields"], names)]


def horizon(days: int) -> int:
    """The first day that ended less than so many days ago."""
    return int(time.time() // 86_400) - days


@contextmanager
def briefly_locked(connection: Connection, parent: str) -> Iterator[None]:
    """A transaction with the table to itself. Others queue behind it, so it soon raises LockNotAvailable."""
    with connection.transaction():
        connection.execute(sql.SQL(SQL["lock_briefly"]).format(sql.Identifier("store", parent)))
        yield


@contextmanager
def moving_rows(connection: Connection) -> Iterator[None]:
    """A transaction that no replay overlaps: one would miss rows that moved between two of its statements."""
    with connection.transaction():
        connection.execute(SQL["exclude_replays"])
        yield


@contextmanager
def rows_held_still(connection: Connection) -> Iterator[None]:
    """Nothing is packed or expires during the block."""
    connection.execute(SQL["hold_still"])
    try:
        yield
    finally:
        if not connection.broken:
            connection.execute(SQL["let_move"])
