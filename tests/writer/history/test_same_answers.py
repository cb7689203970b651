"""Packed days answer as their rows did, and a question reads only the blocks that it needs."""

import random
import sys
from datetime import timedelta

import pytest

from tests.support.history import (
    UNCHANGED,
    ago,
    arrive,
    everything,
    partitions_of,
    replay,
    stock,
    tend,
)
from tests.support.publishing import outbox_message, reading
from tests.support.reading import api_client, ask, ask_all
from writer.replay import sources
from writer.reviewing import follow_messages, message_with_dead_letters


@pytest.fixture(scope="module")
def stack(make_module_stack):
    return make_module_stack({"history.pack": False})


@pytest.fixture(scope="module")
def past(stack):
    """Sparse and busy days, packed. The table `public.unpacked` has the readings as they were before."""
    rng = random.Random(1)
    stack.cli("device", "add", "a", "b", "--label", "site=12")
    stack.cli("device", "add", "c", "busy")
    arrivals = {
        ago(day, hours=hour): [stock(name, rng.uniform(-9, 9), kind=kind) for name in "abc" for kind in "tu"]
        for day in range(100, 170, 3)
        for hour in (0, 3.67, 23.99)
    }
    seconds = [ago(60, seconds=50 * n) for n in range(3400)]
    arrivals[ago(58)] = [
        outbox_message("busy", "s", n + 1, [stock("", rng.random(), at)[1] for at in seconds[n : n + 100]])
        for n in range(0, len(seconds), 100)
    ]
    arrivals[ago(101)] = [
        *(stock("a", value) for value in (sys.float_info.max, sys.float_info.max, 5e-324, "é'{,}\\", True)),
        outbox_message("b", "s", 1, [reading(1), "{broken", reading(3)]),
        outbox_message("b", "s", 3, [reading(3), reading(4)]),
        ("devices/c/t", b"\x00\xff"),
        ("devices/c/t", b""),
        ("nobody/knows", {"x": 1}),
    ]
    arrive(stack, arrivals)
    stack.sql("CREATE TABLE public.unpacked AS TABLE readings.measurements")
    before = answers(stack)
    assert stack.json("history", "--pack")["rows_packed"] > 4000
    tend(stack)
    return before, answers(stack)


def answers(stack):
    ids = [row[0] for row in stack.sql("SELECT id FROM ingest.messages WHERE received_at = %s", [ago(101)])]
    whole = {"from_": ago(200).isoformat(), "limit": 10_000}
    with api_client(stack) as api, stack.connect() as connection:
        return {
            "views": everything(stack),
            "audit": stack.json("audit", "--deep"),
            "tail": [list(follow_messages(connection, device=d, last=9, follow=False)) for d in (None, "a")],
            "show": [message_with_dead_letters(connection, each) for each in sorted(ids)],
            "rows of": [
                stack.sql("SELECT * FROM ingest.readings_of(%s)", [n], role="reader") for n in sorted(ids)
            ],
            "message": [ask(api, f"messages/{each}") for each in sorted(ids)],
            "readings": ask_all(api, "readings", label="site=12", **whole),
            "latest": ask_all(api, "latest"),
            "around": ask(api, "around", label="site=12", at=ago(169, hours=3, minutes=40).isoformat()),
            "messages": ask_all(api, "messages", device="b", **whole),
            "buckets": [
                {**bucket, "values": {k: v and f"{v:.12g}" for k, v in bucket["values"].items()}}
                for width in ("1h", "1d", "31d")
                for bucket in ask_all(api, "buckets", bucket=width, zone="Asia/Kolkata", last="true", **whole)
            ],
        }


def test_every_answer_is_the_same_after_packing_and_the_days_disk_is_freed(stack, past):
    before, after = past
    for name in before:
        assert after[name] == before[name], name
        assert before[name]
    assert partitions_of(stack, ago(101)) == [f"dead_letters_{ago(101):%Y%m%d}"]
    assert partitions_of(stack, ago(60)) == partitions_of(stack, ago(100)) == []


CONDITIONS = [
    "time BETWEEN {0} AND {0} + interval '10 minutes'",
    "time = {0}",
    "time <> {0} AND device = 'a'",
    "time > now() - (now() - {0})",
    "time < {0} OR time > {0} + interval '40 days'",
    "time < {0} OR value > 5",
    "time >= {0} AND text IS NOT NULL",
    "time <= {0} AND value IS NOT NULL AND time_source = 'device' AND line = 2",
    "time IN ({0}, {0} + interval '30 days')",
    "time::date = {0}::date",
    "time >= (SELECT max(time) FROM {1} WHERE time < {0})",
    "time > {0} AND message_id IN (SELECT message_id FROM {1} WHERE time < {0} + interval '9 days')",
]


@pytest.mark.usefixtures("past")
@pytest.mark.parametrize("condition", CONDITIONS)
def test_no_kind_of_condition_loses_a_packed_row(stack, condition):
    for at in (ago(169), ago(130, hours=3.67), ago(60, hours=12)):
        packed, plain = (
            stack.sql(
                f"SELECT v::text FROM {view} v WHERE device IN ('a', 'b', 'c', 'busy') AND "
                f"({condition.format(f'''('{at}'::timestamptz)''', view)}) ORDER BY 1"
            )
            for view in ("readings.measurements", "unpacked")
        )
        assert packed == plain


QUERIES = [
    "SELECT time, value FROM {0} WHERE time BETWEEN %(early)s AND %(late)s ORDER BY 1 DESC, 2 LIMIT 30",
    "SELECT min(time), max(time), count(*) FROM {0} WHERE time > %(early)s AND time < %(late)s",
    "SELECT count(*) FROM {0} a JOIN {0} b USING (series_id) WHERE a.time = %(early)s AND b.time = %(late)s",
    "SELECT count(*) FROM (TABLE {0} UNION ALL TABLE {0}) both_ WHERE time = %(early)s",
    "SELECT device, count(time) FROM fleet.devices LEFT JOIN (SELECT * FROM {0} WHERE time = %(late)s) r "
    "USING (device) GROUP BY 1 ORDER BY 1",
    "SELECT count(*) FROM {0} r JOIN ingest.messages m ON m.id = r.message_id AND m.received_at = r.time "
    "WHERE time BETWEEN %(early)s AND %(late)s",
]


@pytest.mark.usefixtures("past")
@pytest.mark.parametrize(
    "planner",
    [
        "enable_hashjoin = off, enable_mergejoin = off",
        "enable_nestloop = off, enable_indexscan = off",
        "enable_sort = off, enable_seqscan = off, enable_material = off",
        "enable_partition_pruning = off, constraint_exclusion = on",
        "cpu_operator_cost = 0, from_collapse_limit = 1, join_collapse_limit = 1",
        "parallel_setup_cost = 0, parallel_tuple_cost = 0, min_parallel_table_scan_size = 0",
    ],
)
def test_no_choice_of_plan_loses_a_packed_row(stack, planner):
    with stack.connect() as connection:
        connection.execute("SET " + planner.replace(",", "; SET"))
        for query in QUERIES:
            packed, plain = (
                connection.execute(query.format(view), {"early": ago(166), "late": ago(103)}).fetchall()
                for view in ("readings.measurements", "unpacked")
            )
            assert packed == plain, query


@pytest.mark.usefixtures("past")
def test_rescans_generic_plans_and_cursors_lose_no_packed_row(stack):
    days = [ago(day) for day in (169, 60, 100, 150, 59)]
    rescanned = "SELECT (SELECT count(*) FROM {} WHERE time >= d AND time < d + '1 day') FROM unnest(%s) d"
    assert stack.sql(rescanned.format("readings.measurements"), [days]) == (
        counts := stack.sql(rescanned.format("unpacked"), [days])
    )
    with stack.connect("reader") as reader, reader.transaction():
        reader.execute("SET plan_cache_mode = force_generic_plan")
        query = "SELECT count(*) FROM readings.measurements WHERE time >= %s AND time < %s"
        fetched, cursor = 0, reader.cursor("slow")
        cursor.execute(
            "SELECT * FROM readings.measurements WHERE time BETWEEN %s AND %s", [ago(170), ago(58)]
        )
        while rows := cursor.fetchmany(97):
            fetched += len(rows)
            day = fetched % len(days)
            found = reader.execute(query, [days[day], days[day] + timedelta(days=1)], prepare=True)
            assert found.fetchone() == counts[day]
    assert fetched == stack.value(
        "SELECT count(*) FROM unpacked WHERE time BETWEEN %s AND %s", [ago(170), ago(58)]
    )


@pytest.mark.usefixtures("past")
@pytest.mark.parametrize(
    ("query", "blocks"),
    [
        ("readings.measurements WHERE time > now() - interval '1 hour'", 0),
        ("readings.measurements WHERE time BETWEEN %(at)s AND %(at)s + '1 hour'", 6),
        ("readings.measurements WHERE time = now() - (now() - %(at)s) AND device = 'a'", 2),
        (
            "readings.measurements JOIN fleet.devices USING (device) WHERE labels ? 'site' AND time = %(at)s",
            4,
        ),
        ("ingest.messages WHERE received_at > now() - interval '1 hour'", 0),
        ("ingest.messages WHERE received_at = %(at)s AND device = 'a'", 1),
    ],
)
def test_a_query_reads_only_the_blocks_of_its_period_and_devices(stack, query, blocks):
    read = "SELECT sum(seq_tup_read + idx_tup_fetch) FROM pg_stat_xact_user_tables WHERE relname ~ '^packed_'"
    with stack.connect("reader") as reader, reader.transaction():
        reader.execute("SET enable_seqscan = off")  # These tables are so small that a scan would be fair.
        reader.execute(f"SELECT * FROM {query}", {"at": ago(139)})
        assert reader.execute(read).fetchone() == (blocks,)


@pytest.mark.usefixtures("past")
def test_a_resent_line_is_compared_with_its_packed_first_copy(stack):
    arrive(stack, {ago(0): [outbox_message("b", "s", 3, [reading(3), reading(44), reading(5)])]})
    assert stack.sql("SELECT line, reason FROM ingest.dead_letters WHERE received_at = %s", [ago(0)]) == [
        (2, "reused_stream")
    ]
    assert stack.sql("SELECT value FROM readings.measurements WHERE time = %s", [ago(0)]) == [(5,)]


@pytest.mark.usefixtures("past")
@pytest.mark.parametrize("source", ["raw", "kafka"])
def test_a_replay_that_changes_nothing_reads_every_packed_message_and_unpacks_none(
    stack, source, monkeypatch
):
    monkeypatch.setattr(sources, "CHUNK_MESSAGES", 50)
    changes = replay(stack, source)
    assert changes.items() >= UNCHANGED.items()
    assert changes["messages"] == stack.value("SELECT count(*) FROM ingest.messages")
    assert partitions_of(stack, ago(100)) == []
