"""The fleet, and when each device was last heard from, by arrival time."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal, get_args

from psycopg import sql

from core.postgres import load_queries
from read_api.database import Reader
from read_api.queries.selection import parse_labels
from read_api.values import portable

Liveness = Literal["live", "silent", "never_heard", "revoked"]

_SQL = load_queries(__package__, "devices.sql")
_WORD = re.compile(r'(?:"[^"]*"|\S)+')  # Quotes keep spaces, as in room="pump house".


@dataclass(slots=True)
class Device:
    device: str
    labels: dict[str, str]
    state: str
    liveness: Liveness
    last_heard_at: datetime | None
    silent_seconds: float | None
    backlog: int | str | None


@dataclass(frozen=True)
class Search:
    silent_after: timedelta
    name: str | None = None
    words: str = ""  # Each is part of the name or of a label's value, or is a whole label as NAME=VALUE.
    labels: Sequence[str] = ()


def find_devices(
    reader: Reader, search: Search, *, liveness: Liveness | None = None, after: str = "", limit: int
) -> list[Device]:
    query, values = _matching("page", search)
    rows = reader.rows(query, values | {"liveness": liveness, "after": after, "limit": limit})
    return [Device(*portable(row)) for row in rows]


def count_devices(reader: Reader, search: Search) -> dict[str, int]:
    return dict.fromkeys(get_args(Liveness), 0) | dict(reader.rows(*_matching("counts", search)))


def _matching(name: str, search: Search) -> tuple[sql.Composed, dict[str, object]]:
    words = [word.replace('"', "") for word in _WORD.findall(search.words.lower())]
    values = {"silent_after": search.silent_after, "name": search.name, "labels": parse_labels(search.labels)}
    conditions = [
        sql.SQL(_SQL["has_word"]).format(word=sql.Placeholder(f"word_{n}")) for n in range(len(words))
    ]
    matching = sql.SQL(_SQL["matching"]).format(words=sql.Composed(conditions))
    query = sql.SQL(_SQL[name]).format(matching=matching)
    return query, values | {f"word_{n}": word for n, word in enumerate(words)}
