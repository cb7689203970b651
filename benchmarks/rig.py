"""The servers that every contestant shares, and how a run on them is timed."""

import os
import re
import socket
import sys
import time
from contextlib import contextmanager
from itertools import count, islice
from pathlib import Path

import psutil

from benchmarks.comparing import Timing
from core.kafka import Admin, Producer, RecordReader
from core.postgres import connect
from stack import control
from stack.child import program
from stack.database import connect_as_admin
from stack.throwaway import throwaway_stack
from tests.support.publishing import publish

PATIENCE_SECONDS = 600
# As the managed one, but with no logins, and with a window wide enough for a peer that speaks MQTT 3.1.1.
MOSQUITTO = """listener {port} 127.0.0.1
allow_anonymous true
max_queued_messages 50000000
max_inflight_messages 20000
set_tcp_nodelay true
log_type subscribe
"""


def wait_until(condition, what, every=0.25):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {PATIENCE_SECONDS} s for {what}")
        time.sleep(every)
    return value


def check_count(what, found, expected):
    if found != expected:
        raise AssertionError(f"{what}: {found:,} arrived of {expected:,}")


class Contestant:
    """Processes that are timed together."""

    def __init__(self, processes):
        self.processes = processes
        self._cpu_before = 0

    def freeze(self):
        for process in self.processes:
            process.suspend()
        self._cpu_before = self._cpu()

    def thaw(self):
        for process in self.processes:
            process.resume()

    def timing(self, items, rate):
        peaks = [
            re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{p.pid}/status").read_text())[1] for p in self.processes
        ]
        return Timing(rate, (self._cpu() - self._cpu_before) / items * 1e6, sum(map(int, peaks)) / 1024)

    def _cpu(self):
        return sum(sum(process.cpu_times()[:2]) for process in self.processes)


class Rig:
    def __init__(self, settings, mqtt_port):
        self.settings, self.mqtt_port = settings, mqtt_port
        self.log = settings.folder / "contestants.log"
        self._broker_log = settings.folder / "broker.log"
        self.serial = count(1)
        self.database = None

    def new_topic(self):
        """Kafka's settings, with a telemetry topic and a group that nothing has used."""
        name = f"run-{next(self.serial)}"
        kafka = self.settings.kafka.model_copy(update={"telemetry_topic": name})
        with Admin(kafka, timeout=30) as admin:
            admin.ensure_topics()
        return kafka

    def dropless(self, kafka, *arguments):
        """A command and its environment."""
        names = {
            "DROPLESS_KAFKA_TELEMETRY_TOPIC": kafka.telemetry_topic,
            "DROPLESS_KAFKA_GROUP": f"group-{next(self.serial)}",
        }
        return [sys.executable, "-m", "dropless", *arguments, "--dir", self.settings.folder], names

    @contextmanager
    def running(self, *commands, output=None):
        with (output or self.log).open("wb") as log:
            processes = [
                psutil.Popen(command, env=os.environ | env, stdout=log, stderr=log)
                for command, env in commands
            ]
        try:
            yield Contestant(processes)
        except Exception:
            print(self.log.read_text(errors="replace")[-3000:], file=sys.stderr)
            raise
        finally:
            for process in processes:
                process.kill()
                process.wait()

    @contextmanager
    def mosquitto(self):
        config = self.settings.folder / "mosquitto.conf"
        config.write_text(MOSQUITTO.format(port=self.mqtt_port))
        with self.running(([program("mosquitto", "mosquitto"), "-c", config], {}), output=self._broker_log):
            wait_until(
                lambda: socket.socket().connect_ex(("127.0.0.1", self.mqtt_port)) == 0, "Mosquitto", 0.05
            )
            yield

    def build_backlog(self, contestant, messages):
        """It subscribes, and is frozen while the broker queues for it, so that no start-up is timed."""
        wait_until(
            lambda: re.search(r" 1 #$", self._broker_log.read_text(), re.MULTILINE), "a subscriber", 0.05
        )
        time.sleep(2)  # For its other connections.
        contestant.freeze()
        publish({"port": self.mqtt_port}, messages)
        contestant.thaw()

    def fill_kafka(self, kafka, messages):
        producer, messages = Producer(kafka), iter(messages)
        while chunk := list(islice(messages, 5_000)):
            delivery = producer.send(chunk, time.time_ns() // 1000)
            while delivery.unanswered:
                producer.poll(0.1)
            check_count("filling Kafka", len(chunk) - len(delivery.refused()), len(chunk))

    def kafka_rate(self, kafka, expected):
        """Records a second, from Kafka's own times for the first and the last."""
        with Admin(kafka, timeout=30) as admin, RecordReader(kafka) as reader:
            wait_until(lambda: sum(admin.end_offsets().values()) >= expected, "the records", 0.5)
            ends = {partition: end for partition, end in admin.end_offsets().items() if end}
            check_count("Kafka", sum(ends.values()), expected)
            first = min(record.appended_ms for record in reader.first_from(dict.fromkeys(ends, 0)).values())
            last = max(
                r.appended_ms for r in reader.first_from({key: end - 1 for key, end in ends.items()}).values()
            )
        return expected / (last - first) * 1000

    def table_rate(self, table, expected, finished=None, *, since=None):
        """Rows a second, from PostgreSQL's own times for the last commit and, unless `since`, the first."""
        positions = [None]

        def is_quiet():  # Counting rows takes a core, so it waits until the writing seems over.
            positions.append(self.value("SELECT pg_snapshot_xmax(pg_current_snapshot())::text"))
            return positions[-1] == positions[-2]

        def is_full():
            return (
                self.value(f"SELECT to_regclass('{table}')")
                and self.value(f"SELECT count(*) FROM {table}") >= expected
            )

        wait_until(lambda: (finished or is_quiet)() and is_full(), "the rows", 0.5)
        commits = self.database.execute(
            f"""SELECT pg_xact_commit_timestamp(xmin) AS at, count(*) FROM {table} GROUP BY 1 ORDER BY 1"""
        ).fetchall()
        check_count(table, sum(rows for _, rows in commits), expected)
        if since:
            return expected / (commits[-1][0].timestamp() - since)
        return (expected - commits[0][1]) / (commits[-1][0] - commits[0][0]).total_seconds()

    def value(self, query):
        return self.database.execute(query).fetchone()[0]

    def empty_database(self):
        tables = self.value(
            """SELECT string_agg(oid::regclass::text, ', ') FROM pg_class
            WHERE relnamespace = 'store'::regnamespace AND relkind IN ('r', 'p') AND NOT relispartition
              AND relname NOT IN ('migrations', 'tables', 'mappings')"""
        )
        self.database.execute(
            f"TRUNCATE {tables} CASCADE; DROP SCHEMA IF EXISTS peer CASCADE; CREATE SCHEMA peer"
        )
        self.checkpoint()

    def checkpoint(self):
        with connect_as_admin(self.settings) as admin:
            admin.execute("CHECKPOINT")


def record_commit_times(settings):
    with connect_as_admin(settings) as admin:
        admin.execute("ALTER SYSTEM SET track_commit_timestamp = on")
    control.restart(settings, ["postgres"])
    control.wait_ready(settings)


@contextmanager
def rig():
    """The managed Kafka and PostgreSQL, with none of our services running."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with throwaway_stack({"mqtt.url": f"mqtt://127.0.0.1:{port}"}, start=False) as settings:
        made = Rig(settings, port)
        with made.mosquitto():
            control.up(settings)
            for service in ("bridge", "writer", "api", "monitor"):
                control.hold(settings, service)
        record_commit_times(settings)
        with connect(settings) as made.database:
            yield made
