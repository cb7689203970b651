"""How readers use PostgreSQL without getting in the writer's way.

Every query is its own transaction, and is fetched whole before anyone sees a row of it. So a reader that
is slow to take its rows holds no lock and no snapshot.
"""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from psycopg import errors, sql

from core import DroplessError
from core.postgres import Connection

Row = tuple[Any, ...]

_SESSION = {
    "timezone": "UTC",
    "datestyle": "ISO",
    "default_transaction_read_only": "on",
    "idle_in_transaction_session_timeout": "5s",
    "tcp_user_timeout": "15s",  # Ends the query of a process that was suspended while its rows were sent.
    "jit": "off",
    "max_parallel_workers_per_gather": "0",  # One core for a query, at most.
    "work_mem": "32MB",
}


class TooSlowError(DroplessError):
    def __init__(self) -> None:
        super().__init__(
            "the query ran out of time", hint="ask for fewer devices or a shorter range, or try again"
        )


class NotFoundError(DroplessError):
    """What was named does not exist."""


def restrain(connection: Connection, query_seconds: float) -> None:
    connection.prepare_threshold = None  # A plan made without the times in hand would lock every partition.
    session = _SESSION | {"statement_timeout": f"{max(1, round(query_seconds * 1000))}ms"}
    connection.execute(
        "SELECT set_config(name, value, false) FROM unnest(%s::text[], %s::text[]) AS s (name, value)",
        [list(session), list(session.values())],
    )


class Reader:
    """The queries of one request or export."""

    def __init__(
        self, borrow: Callable[[], AbstractContextManager[Connection]], seconds: float = float("inf")
    ) -> None:
        self._borrow = borrow
        self._deadline = time.monotonic() + seconds

    @contextmanager
    def connection(self) -> Iterator[Connection]:
        if time.monotonic() > self._deadline:
            raise TooSlowError
        try:
            with self._borrow() as connection:
                yield connection
        except errors.QueryCanceled:
            raise TooSlowError from None

    def rows(self, query: str | sql.Composed, values: Mapping[str, Any] | None = None) -> list[Row]:
        with self.connection() as connection:
            return connection.execute(query, values, binary=True).fetchall()
