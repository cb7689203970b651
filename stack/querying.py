"""A user's own SQL, with every value as exact as PostgreSQL has it."""

from collections import Counter
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import msgspec
import psycopg
from psycopg.types.json import set_json_loads
from psycopg.types.string import TextLoader

from core import DroplessError
from core.postgres import Connection

# Python's timedelta has no months, and its ranges print as Python code.
_AS_POSTGRES_WRITES_THEM = ("interval", "int8range", "int8multirange", "tstzrange")
_EXACT_JSON = msgspec.json.Decoder(float_hook=Decimal)


@dataclass(frozen=True)
class Answer:
    rows: list[dict[str, Any]]
    status: str | None
    """What PostgreSQL said of a statement that has no columns."""


def run_query(connection: Connection, query: str, *, write: bool) -> Answer:
    """Without `write`, one statement in a read-only transaction. With it, any number, and the last's rows."""
    set_json_loads(_EXACT_JSON.decode, connection)
    for name in _AS_POSTGRES_WRITES_THEM:
        connection.adapters.register_loader(name, TextLoader)
    try:
        if write:
            cursor = connection.execute(query.encode())
            while cursor.nextset():
                pass
        else:
            connection.read_only = True
            with connection.transaction(force_rollback=True):
                # A prepared statement is a single one, so no COMMIT in it can end this transaction early.
                cursor = connection.execute(query.encode(), prepare=True)
        if cursor.description is None:
            return Answer([], cursor.statusmessage)
        names = _distinct([column.name for column in cursor.description])
        return Answer([dict(zip(names, map(_printable, row), strict=True)) for row in cursor], None)
    except psycopg.Error as error:
        if connection.broken:
            raise
        raise _explained(error, query) from None


def _printable(value: object) -> object:
    """JSON has no NaN or Infinity, and null in their place would read as a missing value."""
    if isinstance(value, list):
        return [_printable(item) for item in value]
    if isinstance(value, float | Decimal) and not Decimal(value).is_finite():
        return str(Decimal(value))
    return value


def _distinct(names: list[str]) -> list[str]:
    """Columns that share a name, as in `count(a), count(b)`, all keep their values."""
    taken: list[str] = []
    counts: Counter[str] = Counter()
    for name in names:
        candidate = name
        while candidate in taken or (candidate != name and candidate in names):
            counts[name] += 1
            candidate = f"{name}_{counts[name] + 1}"
        taken.append(candidate)
    return taken


def _explained(error: psycopg.Error, query: str) -> DroplessError:
    problem = error.diag.message_primary or str(error).partition("\n")[0]
    if position := error.diag.statement_position:
        before = query[: int(position) - 1].split("\n")
        problem += f" (line {len(before)}, column {len(before[-1]) + 1})"
    if isinstance(error, psycopg.errors.ReadOnlySqlTransaction):
        hint = "to change data, pass --write"
    elif "multiple commands" in problem:
        problem, hint = "more than one statement", "give one at a time, or pass --write"
    elif error.sqlstate is None:
        hint = "cast that column to text"
    elif isinstance(error, psycopg.errors.UndefinedTable):
        hint = "the data is in the schemas readings, ingest and fleet, as in readings.measurements"
    else:
        hint = error.diag.message_hint or "correct the query"
    return DroplessError(f"SQL: {problem}", hint=hint)
