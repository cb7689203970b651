"""Eighteen months of history: its size once packed, questions about it, and the writer beside it."""

import math
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

from benchmarks import comparing, workload
from benchmarks.reads import Client, timed
from benchmarks.rig import check_count, rig
from benchmarks.writing import filled, ours
from core.postgres import connect, load_queries
from stack import control
from writer.history.catalog import horizon, partitions
from writer.history.freeing import drop
from writer.history.tending import tend_now
from writer.storage.partitions import Partitions, midnight

DAYS = 550
TURNS = 37  # Readings a device a day, which makes 20 million from 1,000 devices.
SITE_DEVICES = 10
WRITER_READINGS = 500_000
SQL = load_queries("benchmarks", "history.sql")


def run(scale):
    """A smaller scale has fewer devices, with as many days."""
    devices = SITE_DEVICES * math.ceil(workload.DEVICES * scale / SITE_DEVICES)
    days = range(horizon(DAYS + 1), horizon(1))  # The writer's own readings may be from yesterday.
    readings, written = devices * TURNS * DAYS, max(50_000, int(WRITER_READINGS * scale))
    with rig() as servers:
        kafka = filled(servers, workload.messages(written))
        servers.empty_database()
        alone = writer_rate(servers, kafka, written)
        servers.empty_database()
        load(servers.settings, devices, days)
        before = servers.database.execute(SQL["checksums"]).fetchone()
        check_count("the loader", before[0], readings)
        unpacked, unpacked_bytes = writer_rate(servers, kafka, written), servers.value(SQL["bytes"])
        site = {"at": midnight(days[0]) + timedelta(hours=3, minutes=40)}
        site_rows = len(servers.database.execute(SQL["site"], site).fetchall())

        began = time.perf_counter()
        done = tend_now(servers.settings)
        seconds = time.perf_counter() - began
        servers.database.execute("VACUUM ANALYZE")
        assert not done.failures, done.failures
        assert servers.database.execute(SQL["checksums"]).fetchone() == before, "packing changed the rows"
        each = servers.value(SQL["bytes"]) / readings
        packed = writer_rate(servers, kafka, written)

        size = f"{readings / 1e6:.1f} million readings over {DAYS} days"
        return [
            {
                "work": f"Raw, typed, indexes and rollups, of {size}, the last few not yet packed",
                "measured": f"{each:.1f} bytes a reading ({unpacked_bytes / readings:.0f} before packing)",
                "mark": "85 bytes",
                "met": each <= 85,
            },
            {
                "work": "Packing them",
                "measured": f"{done.rows_packed / 2 / seconds:,.0f} readings/s",
                "mark": "",
                "met": None,
            },
            *questions(servers, days, site, site_rows),
            writer_result(f"Writer beside {DAYS} days, packed", packed, alone),
            writer_result(f"Writer beside {DAYS} daily partitions, with packing off", unpacked, alone),
        ]


def load(settings, devices, days):
    shared = {"devices": devices, "types": list(workload.TYPES), "pause": timedelta(days=1) / TURNS}

    def load_day(day):
        first = (day - days[0]) * TURNS
        turns = {"start": midnight(day), "first_turn": first, "last_turn": first + TURNS - 1}
        with connect(settings) as connection:
            connection.execute("SET synchronous_commit = off")
            connection.execute(SQL["day"], shared | turns | {"first_log": first_log})

    with connect(settings) as connection:
        connection.execute(SQL["devices"], shared | {"site_devices": SITE_DEVICES, "first_site": 12})
        offsets = len(days) * TURNS * (devices // 8 + 1)
        (first_log,) = min(connection.execute(SQL["logs"], {"offsets": offsets}))
        connection.execute("ANALYZE store.devices, store.series")
        for table in ("messages", "typed_1", "dead_letters"):
            Partitions(connection).ensure(table, range(days.start, days.stop + 1))
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(load_day, days))
        connection.execute("VACUUM ANALYZE")  # Or autovacuum would run beside the writer that is timed.


def questions(servers, days, site, site_rows):
    control.release(servers.settings, "api")
    client = Client(servers.settings)
    whole = {"from": midnight(days.start).isoformat(), "to": midnight(days.stop).isoformat()}

    def around(_round):
        return len(client.items("around", label="site=12", at=site["at"].isoformat(), window="30m"))

    def view(_round):
        return len(reader.execute(SQL["site"], site, prepare=False).fetchall())

    def chart(round_):
        device = workload.device_name(round_ % SITE_DEVICES)
        question = {"device": device, "bucket": "1d", "zone": "Europe/Amsterdam", "limit": 10_000}
        return sum(bucket["count"] for bucket in client.items("buckets", **question, **whole))

    with connect(servers.settings, "reader") as reader:
        return [
            timed("What site 12 did at 03:40 on the oldest day, through the API", 100, around, site_rows),
            timed("The same through the SQL view", 100, view, site_rows),
            timed(f"A {DAYS}-day chart of a device's six series, by day", 300, chart, TURNS * DAYS),
        ]


def writer_rate(servers, kafka, count):
    """The median of several runs. Each is undone afterwards."""
    database, rates = servers.database, []
    database.execute(SQL["fresh"])
    for _ in range(comparing.RUNS):
        servers.checkpoint()
        rates.append(ours(servers, kafka, count, count, table="peer.fresh", empty=False).rate)
        database.execute(SQL["forget_writer"])
        for table in ("messages", "typed_1"):
            for day in partitions(database, table):
                if day.day >= horizon(1):
                    drop(database, day)
    return statistics.median(rates)


def writer_result(work, rate, alone):
    return {
        "work": work,
        "measured": f"{rate:,.0f} readings/s, {rate / alone:.0%} of its {alone:,.0f} on an empty database",
        "mark": "90%",
        "met": rate >= 0.9 * alone,
    }
