from datetime import UTC, datetime, timedelta

from psycopg import sql

from core.postgres import load_queries
from read_api.queries.selection import PLANNED_SERIES_MAX, Table, id_array
from tests.support.reading import ask, send, unique


def test_a_quiet_series_is_read_without_scanning_its_busy_neighbours(stack):
    start = datetime(2027, 1, 1, tzinfo=UTC)
    query = load_queries("read_api.queries", "readings.sql")["range"].replace("{view}", "crowded")
    explain = sql.SQL("EXPLAIN ") + Table("crowded", [], [9]).statement(query)
    with stack.connect() as connection:
        connection.execute(
            """CREATE TEMPORARY TABLE crowded AS
               SELECT timestamptz '2027-01-01Z' + n * interval '1 s' AS time, n % 3 AS series_id,
                      n AS message_id, 1 AS line, 'device' AS time_source
               FROM generate_series(1, 20000) AS n;
               CREATE INDEX ON crowded (series_id, time);
               ANALYZE crowded;
               SET random_page_cost = 4  -- The default, as on a server that users run themselves."""
        )
        values = {"series": id_array([9]), "start": start, "end": start + timedelta(days=1)}
        plan = str(connection.execute(explain, values).fetchall())
    assert "Index" in plan


def test_many_series_are_answered_like_few(stack, api):
    login, count = stack.add_device(unique("read-units")), PLANNED_SERIES_MAX + 1
    send(stack, login, [{"type": "t", "value": unit, "sensor_id": f"u{unit}"} for unit in range(count)])
    for path, column, more in (("readings", "value", {}), ("buckets", "value_max", {"bucket": "1h"})):
        items = ask(api, path, device=login["device"], **more)["items"]
        assert sorted(item["values"][column] for item in items) == list(range(count))
