"""What became of messages: for `mapping list`, `dead-letters` and `tail`."""

import time
from collections.abc import Iterator, Mapping
from typing import Any

from psycopg.rows import dict_row

from core import DroplessError
from core.postgres import Connection, load_queries
from writer.entry import IDS_PER_LOG

SQL = load_queries(__package__, "reviewing.sql")

Found = dict[str, Any]

_PAGE = 500  # No statement stays open while a slow terminal reads.
_POLL_SECONDS = 0.2


def mapping_states(connection: Connection) -> list[Found]:
    return _fetch(connection, "mappings")


def waiting_topics(connection: Connection) -> list[Found]:
    return _fetch(connection, "waiting")


def dead_letter_groups(
    connection: Connection, *, device: str | None, mapping: str | None, reason: str | None
) -> list[Found]:
    return _fetch(connection, "dead_letter_groups", {"device": device, "mapping": mapping, "reason": reason})


def message_with_dead_letters(connection: Connection, message_id: int) -> Found:
    found = _fetch(connection, "message", {"id": message_id})
    if not found:
        raise DroplessError(
            f"there is no message {message_id}", hint="take an example from: dropless dead-letters list"
        )
    return found[0] | {"dead_letters": _fetch(connection, "dead_letters", {"id": message_id})}


def follow_messages(
    connection: Connection, *, device: str | None, last: int, follow: bool
) -> Iterator[Found]:
    """The last few stored messages, then each new one. A log's offset says exactly how far it is stored."""
    reached: dict[int, int] = dict(connection.execute(SQL["ends"]).fetchall())
    latest = [
        message
        for log_id, end in reached.items()
        for message in _fetch(
            connection, "latest", {"first": log_id * IDS_PER_LOG, "end": end, "device": device, "count": last}
        )
    ]
    yield from sorted(latest, key=lambda message: (message["received_at"], message["message_id"]))[-last:]
    while follow:
        time.sleep(_POLL_SECONDS)
        for log_id, end in connection.execute(SQL["ends"]).fetchall():
            for first in range(reached.get(log_id, log_id * IDS_PER_LOG), end, _PAGE):
                yield from _fetch(
                    connection, "between", {"first": first, "end": min(first + _PAGE, end), "device": device}
                )
            reached[log_id] = end


def _fetch(connection: Connection, name: str, parameters: Mapping[str, Any] | None = None) -> list[Found]:
    return connection.cursor(row_factory=dict_row).execute(SQL[name], parameters).fetchall()
