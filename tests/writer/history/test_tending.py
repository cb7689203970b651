"""Packing, rollups and retention under change. Each test has its own days and devices."""

import os
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from core.settings.history import History
from tests.support.history import (
    UNCHANGED,
    VIEWS,
    ago,
    apply_mapping,
    arrive,
    everything,
    partitions_of,
    replay,
    stock,
    tend,
)
from tests.support.publishing import outbox_message, reading
from tests.support.reading import api_client, ask_all
from tests.support.stack import wait_until
from writer.history import packing, tending
from writer.mapping.limits import COLUMNS_MAX


@pytest.fixture(scope="module")
def stack(make_module_stack):
    return make_module_stack({"history.pack": False})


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
        history = History(pack_after_days=(ago(0) - day).days - after_days)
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


def test_packing_leaves_a_nearly_full_disk_alone_and_says_so(stack):
    arrive(stack, {ago(9): [stock("cramped", 1)]})
    cramped = os.environ | {"DROPLESS_POSTGRES_FREE_MEGABYTES_MIN": str(10**12)}
    refused = stack.cli("history", "--pack", env=cramped, check=False)
    assert (refused.returncode, "MB free" in refused.stderr) == (1, True)
    assert tend(stack) == 2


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


def test_expired_rows_that_name_another_device_than_their_message_are_no_loss(stack):
    """As a mapping makes them on a broker that dropless does not manage."""
    arrive(stack, {ago(400): [stock("gateway", 1, ago(1000)), stock("node", 2)]})
    stack.sql(
        "UPDATE store.typed_1 SET series_id = (SELECT id FROM fleet.series WHERE device = 'node') "
        "WHERE time = %s",
        [ago(1000)],
    )
    own_broker = {"DROPLESS_MQTT_URL": "mqtt://127.0.0.1", "DROPLESS_HISTORY_KEEP_TYPED_DAYS": "990"}
    assert stack.json("history", "--pack", env=os.environ | own_broker)["rows_expired"] == 1
    stack.cli("audit", "gateway", "node", "--deep", env=os.environ | own_broker)
