"""The walk, on real PostgreSQL, with limits so small that every branch runs."""

import random
from contextlib import nullcontext
from datetime import UTC, datetime, timedelta
from itertools import islice

import pytest
from psycopg import sql

from read_api.database import Reader
from read_api.queries import walking
from read_api.queries.walking import Source, position_after, walk
from read_api.times import TICK, Span

START = datetime(2027, 1, 1, tzinfo=UTC)
SPAN = Span(START, START + timedelta(days=30))
QUERY = sql.SQL("SELECT time, id, value FROM walked WHERE time >= %(start)s AND time < %(end)s")
SOURCE = Source("walked", QUERY, ("time", "id"), tiebreak=["value"], size=sql.SQL("value"))


@pytest.fixture
def connection(stack, monkeypatch):
    monkeypatch.setattr(walking, "SORTED_ROWS_MAX", 12)
    monkeypatch.setattr(walking, "SORTED_BYTES_MAX", 20)
    with stack.connect() as connection:
        connection.execute("CREATE TEMPORARY TABLE walked (time timestamptz, id integer, value integer)")
        yield connection


def store(connection, rows):
    connection.cursor().executemany("INSERT INTO walked VALUES (%s, %s, %s)", rows)


def page(connection, limit, after, newest_first=False):
    reader = Reader(lambda: nullcontext(connection))
    return list(
        islice(walk(reader, SOURCE, SPAN, batch=limit, after=after, newest_first=newest_first), limit)
    )


@pytest.mark.parametrize("newest_first", [False, True])
@pytest.mark.parametrize("seed", range(5))
def test_pages_neither_skip_nor_repeat_rows_with_equal_times_or_equal_keys(connection, seed, newest_first):
    dice = random.Random(seed)
    times = [SPAN.start, SPAN.end - TICK, *(START + timedelta(days=30 * dice.random()) for _ in range(3))]
    times.append(times[-1] + TICK)
    rows = [
        (dice.choices(times, [1, 1, 1, 1, 9, 2])[0], dice.randrange(3), dice.randrange(4)) for _ in range(70)
    ]
    store(connection, [*rows, (SPAN.end, 0, 0), (SPAN.start - TICK, 0, 0)])

    walked, after = [], None
    while taken := page(connection, dice.choice([1, 3, 8, 30]), after, newest_first):
        walked += taken
        after = position_after(taken, 2, after)

    assert walked == sorted(rows, reverse=newest_first)


def test_no_row_is_skipped_when_the_one_at_the_cursor_has_been_replayed_away(connection):
    store(connection, [(START, 1, 0), (START, 1, 1), (START, 2, 0)])
    after = position_after(page(connection, 2, None), 2, None)
    connection.execute("DELETE FROM walked WHERE id = 1")
    assert page(connection, 2, after) == [(START, 2, 0)]
