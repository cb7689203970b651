"""Raw messages and dead letters."""

from collections.abc import Iterator
from dataclasses import dataclass

from psycopg import sql

from core.postgres import load_queries
from read_api.database import NotFoundError, Reader, Row
from read_api.queries.walking import Position, Source, walk
from read_api.times import EARLIEST, LATEST, TICK, Span

PREVIEW_BYTES = 2048  # Of each payload in a list. A message asked for by its id is whole.
MESSAGE_KEY = ("received_at", "id")
DEAD_LETTER_KEY = ("received_at", "message_id", "line_or_0")

_SQL = load_queries(__package__, "messages.sql")


@dataclass(frozen=True)
class DeadLetterFilter:
    device: str | None = None
    reason: str | None = None
    mapping: str | None = None


def messages(
    reader: Reader, device: str, span: Span, *, batch: int, after: Position | None, newest_first: bool
) -> Iterator[Row]:
    query = sql.SQL(_SQL["messages"]).format(
        source=sql.SQL("ingest.messages"), condition=sql.SQL("device = %(device)s")
    )
    source = Source("ingest.messages", query, MESSAGE_KEY, values={"device": device, "bytes": PREVIEW_BYTES})
    return walk(reader, source, span, batch=batch, after=after, newest_first=newest_first)


def message(reader: Reader, message_id: int) -> tuple[Row, list[Row]]:
    """The message, and its dead letters."""
    query = sql.SQL(_SQL["messages"]).format(source=sql.SQL("ingest.message(%(id)s)"), condition=True)
    found = reader.rows(query, {"id": message_id, "bytes": None, "start": EARLIEST, "end": LATEST})
    if not found:
        raise NotFoundError(f"there is no message {message_id}", hint="take the message_id of a reading")
    letters = sql.SQL(_SQL["dead_letters"]).format(
        condition=sql.SQL("message_id = %(id)s ORDER BY line, field")
    )
    received_at = found[0][0]
    return found[0], reader.rows(letters, {"id": message_id, "start": received_at, "end": received_at + TICK})


def dead_letters(
    reader: Reader,
    only: DeadLetterFilter,
    span: Span,
    *,
    batch: int,
    after: Position | None = None,
    newest_first: bool = True,
) -> Iterator[Row]:
    source = Source(
        view="ingest.dead_letters",
        query=sql.SQL(_SQL["dead_letters"]).format(condition=sql.SQL(_SQL["dead_letter_filter"])),
        key=DEAD_LETTER_KEY,
        tiebreak=("reason", "field", "mapping", "detail"),
        values=vars(only),
    )
    return walk(reader, source, span, batch=batch, after=after, newest_first=newest_first)


def unmapped(reader: Reader, *, batch: int) -> Iterator[Row]:
    """Newest first. Only the contract's messages come with their payload, which names their type."""
    size = sql.SQL("coalesce(octet_length(payload), 0)")
    source = Source("ingest.unmapped", sql.SQL(_SQL["unmapped"]), ("received_at", "message_id"), size=size)
    return walk(reader, source, Span(), batch=batch, newest_first=True)
