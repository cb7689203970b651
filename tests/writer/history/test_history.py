"""Packing, rollups and retention, on one stack of their own. Each test has its own days and devices."""

import os
import random
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import psycopg
import pytest

from tests.support.history import ago, apply_mapping, arrive, partitions_of, tend
from tests.support.publishing import outbox_message, reading
from tests.support.reading import api_client, ask, ask_all
from tests.support.stack import wait_until
from writer.history import packing, tending
from writer.mapping.limits import COLUMNS_MAX
from writer.replay import sources
from writer.replay.running import Replay
from writer.replay.selection import Selection
from writer.reviewing import follow_messages, message_with_dead_letters

VIEWS = ["ingest.messages", "ingest.unmapped", "ingest.dead_letters", "readings.measurements"]
UNCHANGED = {"rows_changed": 0, "rows_added": 0, "rows_removed": 0, "messages_restored": 0}


@pytest.fixture(scope="module")
def stack(make_module_stack):
    return make_module_stack({"history.pack": False})


def stock(device, value, at=None, kind="t"):
    return f"devices/{device}/t", reading(value, kind, **({"timestamp": at.isoformat()} if at else {}))


def replay(stack, source="raw", **selection):
    with stack.connect() as connection:
        return vars(Replay(stack.settings, Selection(**selection), source=source).run(connection).changes)


def everything(stack, views=VIEWS):
    return [stack.sql(f"SELECT v::text FROM {view} v ORDER BY 1", role="reader") for view in views]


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
                for bucket in ask_all(api, "buckets", bucket=width, zone="Asia/Kolkata", **whole)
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


def test_an_older_snapshot_keeps_its_rows_and_a_long_query_does_not_stop_the_writer(stack):
    arrive(stack, {ago(20): [stock("slow", n) for n in range(50)]})
    count = "SELECT count(*) FROM readings.measurements WHERE device = 'slow'"
    with stack.connect() as old, old.transaction():
        old.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT")  # A snapshot, and no lock.
        done = tending.tend_now(stack.settings)
        assert (done.rows_packed, bool(done.held_up)) == (100, True)
        assert old.execute(count).fetchone() == (50,) == stack.sql(count)[0]
    with stack.connect() as long, long.transaction():
        long.execute(count)
        assert "typed_1" in tending.tend_now(stack.settings).held_up
        arrive(stack, {ago(0): [stock("slow", 50, ago(20))]})
    assert (tend(stack), stack.value(count), partitions_of(stack, ago(20))) == (1, 51, [])
    assert "lock timeout" not in stack.log("writer")


def test_killing_the_packer_while_late_rows_land_loses_and_doubles_nothing(stack, monkeypatch):
    monkeypatch.setattr(packing, "_BATCH_ROWS_MAX", 40)
    rng, sent = random.Random(2), 0
    counts = (
        "SELECT count(*), count(DISTINCT value), "
        "(SELECT count(*) FROM ingest.messages WHERE topic ~ '/killed') "
        "FROM readings.measurements WHERE device ~ '^killed'"
    )
    kill = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE query ~ '^WITH picked'"
    kills = 0
    with ThreadPoolExecutor(1) as pool, stack.connect() as watcher:
        while kills < 5:
            late = [stock(f"killed-{n % 7}", sent + n, ago(30, hours=rng.uniform(0, 48))) for n in range(400)]
            arrive(stack, {ago(28): late})
            sent += len(late)
            packer, patience = pool.submit(tending.tend_now, stack.settings), rng.randrange(12)
            while not packer.done():
                assert watcher.execute(counts).fetchone() == (sent, sent, sent)
                if (patience := patience - 1) < 0:
                    watcher.execute(kill)
            kills += isinstance(packer.exception(), psycopg.OperationalError)
    tend(stack)
    assert stack.sql(counts) == [(sent, sent, sent)]
    assert partitions_of(stack, ago(30)) == []


def test_the_background_packs_a_busy_day_at_once_and_a_quiet_one_when_its_period_ends(stack, monkeypatch):
    monkeypatch.setattr(tending, "ROUND_SECONDS", 0.1)
    quiet, busy = (
        ago(days + ago(0).timestamp() // 86_400 % 16) for days in (320, 352)
    )  # Periods begin then.
    arrive(stack, {quiet: [stock("quiet", 1)], busy: [stock("chatty", n) for n in range(1501)]})

    def packed_in_background(day, after_days):
        history = tending.History(pack_after_days=(ago(0) - day).days - after_days)
        stop, settings = threading.Event(), stack.settings.model_copy(update={"history": history})
        with ThreadPoolExecutor(1) as pool:
            pool.submit(tending.keep_tending, settings, stop)
            try:
                wait_until(lambda: not partitions_of(stack, day), what="packing")
            finally:
                stop.set()

    packed_in_background(busy, 2)
    arrive(stack, {busy: [stock("chatty", 0)]})
    packed_in_background(busy, 34)
    assert f"typed_1_{quiet:%Y%m%d}" in partitions_of(stack, quiet)
    packed_in_background(quiet, 17)


def test_rollups_and_rows_stay_right_as_a_mapping_changes_over_packed_days(stack):
    def meter(n):
        return "devices/meter/t", reading({"w": n, "on": n % 3 == 0}, "meter", timestamp=at(n).isoformat())

    def at(n):
        return ago(45, minutes=n)

    def check_rollups(column):
        series = stack.value("SELECT id FROM fleet.series WHERE table_name = 'meter'")
        for width in ("20 minutes", "1 hour", "1 day"):
            values = {"width": width, "series": series, "since": at(7), "until": at(290), "column": column}
            rolled = stack.sql(
                "SELECT time, count, min, max, round(mean, 9), last "
                "FROM fleet.rollup(%(series)s, %(column)s, %(since)s, %(until)s, %(width)s::interval)",
                values,
                role="reader",
            )
            assert rolled == stack.sql(
                "SELECT date_bin(%(width)s::interval, time, 'epoch'), count(v), min(v), max(v), "
                "round(avg(v), 9), (array_agg(v ORDER BY time DESC))[1] "
                f"""FROM (SELECT time, "{column}"::integer AS v FROM readings.meter) r """
                "WHERE time >= %(since)s AND time < %(until)s AND v IS NOT NULL GROUP BY 1 ORDER BY 1",
                values,
            )
            assert rolled

    arrive(stack, {ago(44): [meter(n) for n in range(300) if n % 10]})
    tend(stack)
    apply_mapping(stack, "meter", 'type = "meter"\nfields.w = { path = "value.w", type = "integer" }')
    assert stack.value("SELECT count(*) FROM readings.meter") == 270  # They had waited, packed and unmapped.
    tend(stack)
    arrive(stack, {ago(0): [meter(n) for n in range(0, 300, 10)]})
    check_rollups("w")
    fields = (
        'fields.w = { path = "value.w", scale = 2.0 }\nfields.on = { path = "value.on", type = "boolean" }'
    )
    apply_mapping(stack, "meter", f'type = "meter"\n{fields}')
    assert stack.sql('SELECT count(w_was_integer_1), count(w), count("on") FROM readings.meter') == [
        (300, 0, 0)
    ]
    assert replay(stack, mappings=("meter",))["rows_changed"] == 300
    for _ in range(2):
        check_rollups("w")
        check_rollups("on")
        assert stack.sql("SELECT w FROM readings.meter ORDER BY time") == [(2 * n,) for n in range(300)]
        tend(stack)
    stack.cli("audit", "--deep")


def test_the_widest_table_and_long_texts_pack(stack):
    rng, names = random.Random(3), [f"f{n}" for n in range(COLUMNS_MAX - 1)]
    fields = "".join(f'fields.{name} = {{ path = "value.{name}", type = "float" }}\n' for name in names)
    apply_mapping(
        stack, "wide", f'type = "wide"\nfields.note = {{ path = "value.note", type = "text" }}\n{fields}'
    )
    values = [
        {name: rng.random() for name in names} | {"note": rng.randbytes(2000).hex()} for _ in range(120)
    ]
    arrive(stack, {ago(12): [stock("wide", value, kind="wide") for value in values]})
    before = everything(stack, ["readings.wide"])
    tend(stack)
    assert (everything(stack, ["readings.wide"]), partitions_of(stack, ago(12))) == (before, [])
    with api_client(stack) as api:
        [bucket] = ask_all(api, "buckets", device="wide", bucket="1d", from_=ago(13).isoformat())
    assert (bucket["count"], bucket["values"]["f398_max"]) == (120, max(value["f398"] for value in values))


def test_retention_frees_disk_and_neither_the_audit_nor_a_replay_takes_it_for_a_loss(stack):
    def messages(first, at):
        lines = [stock("", n, at)[1] for n in range(first, first + 3)]
        return [outbox_message("old", "s", first, lines), ("devices/old/t", "{broken")]

    def counts():
        return [stack.value(f"SELECT count(*) FROM {view} WHERE device = 'old'") for view in VIEWS]

    def run(*command, **kept):
        variables = {f"DROPLESS_HISTORY_{name.upper()}": str(days) for name, days in kept.items()}
        return stack.json(*command, env=os.environ | variables)

    days = (900, 700, 500)
    arrive(stack, {ago(day): messages(3 * n + 1, ago(day)) for n, day in enumerate(days)})
    arrive(stack, {ago(499): messages(10, ago(950)), ago(498): messages(13, ago(498))})
    assert counts() == [10, 0, 5, 15]
    for kept, left in (
        ({"keep_typed_days": 800, "keep_dead_letters_days": 600}, [10, 0, 3, 9]),
        ({"keep_typed_days": 800, "keep_dead_letters_days": 600, "keep_raw_days": 600}, [6, 0, 3, 9]),
    ):
        tend(stack, **kept)
        assert counts() == left
        summary = run("replay", "--device", "old", **kept)
        assert summary.items() >= UNCHANGED.items()
        assert counts() == left
        audit = run("audit", "old", "--deep")["totals"]
        assert (audit["stored"], audit["missing"], audit["orphaned"]) == (15, 0, 0)
    assert (audit["expired"], summary["sources"]["kafka"], len(summary["notes"])) == (6, 6, 1)
    oldest = (
        "SELECT min(right(relname, 8)) FROM pg_class WHERE relispartition AND relname ~ %s AND relkind = 'r'"
    )
    assert stack.value(oldest, ["messages"]) > f"{ago(600):%Y%m%d}"
    assert stack.value(oldest, ["typed"]) > f"{ago(800):%Y%m%d}"

    stack.sql("DELETE FROM store.packed_typed_1 WHERE ends_at = %s", [ago(498)])
    assert stack.cli("audit", "old", "--deep", check=False).returncode == 1
    assert run("replay", "--device", "old", **kept)["rows_added"] >= 3
    stack.cli("audit", "old", "--deep")
