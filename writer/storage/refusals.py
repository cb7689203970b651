"""Keeps a row that PostgreSQL refuses from sinking its batch."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import psycopg
from psycopg import errors

from writer.entry import REFUSED_ROW, Entry

Result = TypeVar("Result")


def around_refusals(write: Callable[[Sequence[Entry]], Result], entries: Sequence[Entry]) -> Iterator[Result]:
    """Write the entries in order, halving a batch that is refused until the message at fault stands alone."""
    try:
        result = write(entries)
    except errors.OutOfMemory:  # Rows spread over years lock more partitions than a default server allows.
        if len(entries) == 1:
            raise
    except psycopg.Error as error:
        if not _is_about_the_data(error):
            raise
        if len(entries) == 1:
            detail = f"PostgreSQL refused a row: {error.diag.message_primary or error}"
            yield write([entries[0].refused(REFUSED_ROW, detail)])
            return
    else:
        yield result
        return
    yield from around_refusals(write, entries[: len(entries) // 2])
    yield from around_refusals(write, entries[len(entries) // 2 :])


def _is_about_the_data(error: psycopg.Error) -> bool:
    """An outage, a lock, a full disk or a race is never a dead letter."""
    if isinstance(error, errors.CheckViolation):
        return error.diag.constraint_name is not None  # With no name, a partition was dropped meanwhile.
    if isinstance(error, errors.UniqueViolation):
        return (error.diag.table_name or "").startswith("typed_")
    return isinstance(
        error,
        psycopg.DataError | psycopg.IntegrityError | errors.ProgramLimitExceeded | errors.RaiseException,
    )
