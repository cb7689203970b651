"""Follows a message through each hop. It has a login and a topic of its own, so no device notices."""

import secrets
import socket
import ssl
import time
from collections.abc import Callable
from typing import TypeVar

from msgspec import Struct

from broker.access import PROBE_TOPICS
from broker.certificates import ca_pem
from broker.link import Link
from core import DroplessError
from core.kafka import Admin, Partition, RecordReader
from core.postgres import Connection, load_queries
from core.settings import Settings

SQL = load_queries(__package__, "checking.sql")

Found = TypeVar("Found")


class Hop(Struct, frozen=True):
    hop: str
    ok: bool
    detail: str


def follow_probe(settings: Settings, connection: Connection, timeout: float) -> list[Hop]:
    """The hops up to the first that fails. `timeout` is for each."""
    probe = _Probe(settings, connection, timeout)
    steps = {
        "mosquitto": probe.publish,
        "kafka": probe.find_in_kafka,
        "postgres": probe.find_in_postgres,
    }
    hops = [_verify_tls(settings, settings.network.host, timeout)] if settings.network.host else []
    with probe.admin:
        for name, step in steps.items():
            try:
                hops.append(Hop(name, True, step()))
            except DroplessError as error:
                return [*hops, Hop(name, False, str(error))]
    return hops


class _Probe:
    def __init__(self, settings: Settings, connection: Connection, timeout: float) -> None:
        self._settings, self._connection, self._timeout = settings, connection, timeout
        self.admin = Admin(settings.kafka, timeout=min(timeout, 5))
        self._topic = f"{PROBE_TOPICS}/{secrets.token_hex(8)}"
        self._sent_ms = 0
        self._place: tuple[Partition, int] = (("", 0), 0)
        self._read_up_to: dict[Partition, int] = {}

    def publish(self) -> str:
        self._sent_ms = time.time_ns() // 1_000_000
        with Link(self._settings, self._settings.broker.probe_login) as link:
            answer = link.ask(self._topic, self._timeout) if link.connected.wait(self._timeout) else None
        if answer is None or answer.is_failure:
            reason = answer or link.refusal or "no answer"
            raise DroplessError(f"Mosquitto did not take the probe: {reason}", hint="see `dropless status`")
        if answer != 0:
            raise DroplessError(
                "nothing subscribes, so Mosquitto discards every message", hint="see `dropless logs bridge`"
            )
        return "took the probe"

    def find_in_kafka(self) -> str:
        self._place = self._wait(self._search_kafka, "the probe did not reach Kafka", "bridge")
        (topic, partition), offset = self._place
        return f"the bridge put it in {topic}, partition {partition}, at offset {offset}"

    def find_in_postgres(self) -> str:
        partition, offset = self._place
        arguments = [self._topic, offset, *partition]
        self._wait(
            lambda: self._connection.execute(SQL["probe_stored"], arguments).fetchone(),
            "the writer has not stored the probe",
            "writer",
        )
        return "the writer stored it"

    def _search_kafka(self) -> tuple[Partition, int] | None:
        ends = self.admin.end_offsets()
        # Kafka's clock may be a little behind ours.
        starts = self.admin.offsets_at(dict.fromkeys(ends, self._sent_ms - 2000)) | self._read_up_to
        with RecordReader(self._settings.kafka, timeout=self._timeout) as reader:
            for partition, start in starts.items():
                if start < ends[partition]:
                    for records in reader.between(
                        partition, start, ends[partition], count=5000, size=1 << 24
                    ):
                        for record in records:
                            if record.topic == self._topic:
                                return partition, record.offset
                    self._read_up_to[partition] = ends[partition]
        return None

    def _wait(self, look: Callable[[], Found | None], problem: str, service: str) -> Found:
        deadline = time.monotonic() + self._timeout
        while (found := look()) is None:
            if time.monotonic() >= deadline:
                raise DroplessError(
                    f"{problem} within {self._timeout:g} s",
                    hint=f"the {service} is stopped or behind: see `dropless status`",
                )
            time.sleep(0.1)
        return found


def _verify_tls(settings: Settings, host: str, timeout: float) -> Hop:
    """As a device would, but from this machine, which may be unable to reach its own public address."""
    listening = settings.network.listen_address
    address = (
        settings.mqtt.host if listening == "0.0.0.0" else "::1" if listening == "::" else listening,
        settings.mqtt.tls_port,
    )
    context = ssl.create_default_context(cadata=ca_pem(settings))
    try:
        with (
            socket.create_connection(address, timeout) as plain,
            context.wrap_socket(plain, server_hostname=host) as secured,
        ):
            until = (secured.getpeercert() or {})["notAfter"]
    except OSError as error:
        return Hop("tls", False, f"port {address[1]}: {error}")
    return Hop("tls", True, f"port {address[1]} has a certificate for {host}, valid until {until}")
