from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import pytest

from read_api.database import Reader, TooSlowError, restrain
from tests.support.reading import ask, send, unique


def test_a_query_past_its_limit_is_ended_and_the_connection_stays_usable(stack):
    with stack.connect("api") as connection:
        restrain(connection, 0.5)
        reader = Reader(lambda: nullcontext(connection))
        with pytest.raises(TooSlowError):
            reader.rows("SELECT pg_sleep(60)")
        assert reader.rows("SELECT 1") == [(1,)]
        with pytest.raises(TooSlowError):
            Reader(lambda: nullcontext(connection), seconds=-1).rows("SELECT 1")


def test_the_writer_adds_partitions_and_rows_while_readers_crowd_the_api_and_one_stops_reading(stack, api):
    login = stack.add_device(unique("read-crowd"))
    send(stack, login, *({"type": "essay", "value": "x" * 60_000} for _ in range(70)))
    question = {"device": login["device"]}
    long_ago = stack.value("SELECT extract(epoch FROM now() - interval '1234 days')::bigint")

    with api.stream("GET", "readings", params=question), ThreadPoolExecutor(12) as crowd:
        answers = [crowd.submit(ask, api, "latest", **question) for _ in range(48)]
        send(stack, login, {"type": "old", "value": 1, "timestamp": long_ago})
        assert all(answer.result()["items"] for answer in answers)
        states = stack.sql(
            "SELECT state FROM pg_stat_activity WHERE application_name = 'dropless api'", role="api"
        )

    assert set(states) == {("idle",)}
    assert len(states) <= stack.settings.api.connections
    assert len(ask(api, "readings", **question, type="old")["items"]) == 1


def test_the_first_request_after_its_connections_were_cut_is_answered(stack, api):
    ours = "FROM pg_stat_activity WHERE application_name = 'dropless api'"

    def pool_is_full():
        with ThreadPoolExecutor(8) as crowd:
            list(crowd.map(lambda _: ask(api, "dead-letters/groups"), range(16)))
        return len(stack.sql(f"SELECT pid {ours}", role="api")) == stack.settings.api.connections

    stack.wait_until(pool_is_full)
    stack.sql(f"SELECT pg_terminate_backend(pid, 5000) {ours}", role="api")
    assert api.get("series?limit=1").status_code == 200
