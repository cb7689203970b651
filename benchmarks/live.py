"""A managed stack under steady traffic that speaks the outbox protocol, and then with none."""

import random
import resource
import select
import socket
import time
from contextlib import ExitStack, suppress

import mqtt5
import psutil

from benchmarks import workload
from benchmarks.comparing import result
from benchmarks.rig import check_count, record_commit_times, wait_until
from broker.devices import add_devices
from core.postgres import connect
from edge_sensor import protocol
from stack.records import SUPERVISOR, Records
from stack.throwaway import throwaway_stack

CONNECTIONS, SUSTAINED_RATE, SECONDS = 5_000, 12_000, 30
WARM_UP_SECONDS = 8  # Every series and stream is new at first.
_DELAYS = """
    SELECT percentile_cont(ARRAY[0.5, 0.99]) WITHIN GROUP (
        ORDER BY extract(epoch FROM pg_xact_commit_timestamp(xmin) - time) * 1000)
    FROM store.typed_1 WHERE time >= to_timestamp(%s) AND time < to_timestamp(%s)
"""


class Fleet:
    """Bare sockets, so that the load takes as little as it can from the two cores that it shares."""

    def __init__(self, logins, cleanup):
        self._poller, self._links, self.sent, self.receipts = cleanup.enter_context(select.epoll()), {}, 0, 0
        for login in logins:
            link = cleanup.enter_context(socket.create_connection(("127.0.0.1", login["port"])))
            link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            hello = mqtt5.ConnectPacket(
                "", username=login["username"], password=login["password"].encode(), clean_start=True
            )
            receipts = mqtt5.TopicFilter(
                protocol.receipts_topic(login["device"]), max_qos=mqtt5.QoS.AT_MOST_ONCE
            )
            link.sendall(hello.write() + mqtt5.SubscribePacket(1, [receipts]).write())
            self._poller.register(link, select.EPOLLIN)
            self._links[link.fileno()] = link
        self._senders = [
            (login["device"], link) for login, link in zip(logins, self._links.values(), strict=True)
        ]

    def send(self, rate, seconds):
        rng, began, sent = random.Random(1), time.time(), 0
        while sent < rate * seconds:
            for _ in range(min(int((time.time() - began) * rate), rate * seconds) - sent):
                number, (device, link) = (
                    self.sent // len(self._senders) + 1,
                    self._senders[self.sent % len(self._senders)],
                )
                # Its time is when it was due, so a sender that falls behind counts against the delay.
                payload = workload.contract_reading(rng, number, began + sent / rate).encode()
                topic = protocol.outbox_topic(device, "telemetry", "s", number, number)
                link.send(
                    mqtt5.PublishPacket(
                        topic, payload, qos=mqtt5.QoS.AT_LEAST_ONCE, packet_id=number % 65535 + 1
                    ).write()
                )
                self.sent, sent = self.sent + 1, sent + 1
            time.sleep(0.005)
        return began

    def unanswered(self):
        """Read only between runs: until then, the kernel holds what the broker sends."""
        for descriptor, _ in self._poller.poll(0, len(self._links)):
            self.receipts += self._links[descriptor].recv(1 << 20).count(b"/receipts")
        return self.sent - self.receipts


def server_side(settings):
    supervisor = psutil.Process(Records(settings).read(SUPERVISOR).running.pid)
    return [supervisor, *supervisor.children(recursive=True)]


def cpu_seconds(settings):
    total = 0
    for process in server_side(settings):
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total


def steady(settings, database, fleet, rate):
    """Cores used, and the delays in ms from publish to commit in the first and the last third."""
    fleet.send(rate, WARM_UP_SECONDS)
    cpu = cpu_seconds(settings)
    began = fleet.send(rate, SECONDS)
    cores = (cpu_seconds(settings) - cpu) / (time.time() - began)
    wait_until(lambda: fleet.unanswered() <= 0, "the receipts")
    wait_until(
        lambda: database.execute("SELECT sum(next_offset) FROM ingest.offsets").fetchone()[0] >= fleet.sent,
        "the rows",
    )
    check_count(
        "rows", database.execute("SELECT count(*) FROM readings.measurements").fetchone()[0], fleet.sent
    )
    spans = [
        (began, began + SECONDS),
        (began, began + SECONDS / 3),
        (began + SECONDS * 2 / 3, began + SECONDS),
    ]
    return cores, *(database.execute(_DELAYS, span).fetchone()[0] for span in spans)


def idle(settings):
    time.sleep(15)
    cpu = cpu_seconds(settings)
    time.sleep(SECONDS)
    percent = (cpu_seconds(settings) - cpu) / SECONDS * 100
    megabytes = sum(process.memory_full_info().pss for process in server_side(settings)) / 1e6
    return result(
        "Idle stack",
        f"{percent:.1f}% of a core, {megabytes:.0f} MB",
        "2% and 1 GB",
        percent < 2 and megabytes < 1000,
    )


def run(scale):
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    count, rate = int(CONNECTIONS * scale), int(SUSTAINED_RATE * scale)
    began = time.monotonic()
    with throwaway_stack() as settings, ExitStack() as cleanup:
        ready = time.monotonic() - began
        record_commit_times(settings)
        resting = idle(settings)
        database = cleanup.enter_context(connect(settings))
        fleet = Fleet(
            add_devices(settings, database, [workload.device_name(n) for n in range(count)]), cleanup
        )
        cores, (median, p99), _, _ = steady(settings, database, fleet, count)
        busy_cores, (_, busy_p99), (early, _), (late, _) = steady(settings, database, fleet, rate)
    return [
        result("First start of a stack", f"{ready:.1f} s", "15 s", ready < 15),
        resting,
        result(
            f"{count:,} connections, 1 reading/s each: server side", f"{cores:.2f} cores", "1 core", cores < 1
        ),
        result(
            f"{count:,} connections: publish to row",
            f"p99 {p99:.0f} ms, median {median:.0f} ms",
            "p99 250 ms",
            p99 < 250,
        ),
        result(
            f"{rate:,} messages/s, each with its receipt",
            f"median delay {early:.0f} ms at first and {late:.0f} ms at last, "
            f"p99 {busy_p99:.0f} ms, {busy_cores:.2f} cores",
            "flat lag",
            late < 1.5 * early + 50 and late < 1000,
        ),
    ]
