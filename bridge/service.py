"""The MQTT bridge: the loop that joins the broker, the relay, the spool and Kafka."""

import contextlib
import json
import logging
import math
import secrets
import threading
import time

from prometheus_client import CollectorRegistry, Counter, Gauge

from bridge.link import Address, Link, Refused
from bridge.relay import Relay
from bridge.spool import Spool
from bridge.subscriptions import Subscriptions
from core import DroplessError
from core.kafka import Admin, Producer
from core.settings import Settings

log = logging.getLogger(__name__)

_BUSY_WAIT_SECONDS = 0.004  # Kafka's answers cannot wake the loop, so it looks for them this often.
_IDLE_WAIT_SECONDS = 0.5
_RECONNECT_SECONDS = 0.1  # Back before the devices are, since a broker that lost our session discards.
_FINISH_SECONDS = 3
_GATHER_SECONDS = 0.002
_STALLED = "Kafka is not confirming; stock devices' messages go to the spool"


class Metrics:
    def __init__(self, registry: CollectorRegistry) -> None:
        def counter(name: str, meaning: str) -> Counter:
            return Counter(f"dropless_bridge_{name}", meaning, registry=registry)

        def gauge(name: str, meaning: str) -> Gauge:
            return Gauge(f"dropless_bridge_{name}", meaning, registry=registry)

        self.messages = counter("messages", "Messages read from the broker.")
        self.receipts = counter("receipts", "Receipts sent to outboxes.")
        self.shed = counter("shed_messages", "Outbox messages left to be resent, in an outage or a flood.")
        self.broker_dropped = counter("broker_dropped_messages", "Messages that the broker says it dropped.")
        self.sessions_lost = counter(
            "sessions_lost", "Times that the broker had forgotten the bridge's session."
        )
        self.unconfirmed = gauge("unconfirmed_messages", "Messages in memory that Kafka has not confirmed.")
        self.spooled = gauge("spooled_messages", "Stock devices' messages on the bridge's disk.")


class Bridge:
    def __init__(self, settings: Settings, registry: CollectorRegistry) -> None:
        self._settings = settings
        self._address = Address.of(settings)
        self._subscriptions = Subscriptions(settings.mqtt)
        self._metrics = Metrics(registry)
        self._link: Link | None = None
        self._problem: str | None = "starting"
        self._link_problem = ""
        self._has_connected = False
        self._spooled = self._sessions_lost = self._last_drop_count = 0
        self._broker_dropped: int | None = None

    def health(self) -> dict[str, object]:
        link = self._link
        return {
            "ok": self._problem is None,
            "problem": self._problem,
            "broker_dropped": self._broker_dropped,
            "spooled_messages": self._spooled,
            "sessions_lost": self._sessions_lost,
            "risks": link.risks if link else [],
        }

    def run(self, stop: threading.Event) -> None:
        with contextlib.closing(Spool(self._settings.data_folder("bridge"))) as self._spool:
            self._producer = Producer(self._settings.kafka, disk=self._settings.managed_disk("kafka"))
            self._relay = Relay(
                self._producer,
                self._spool,
                spool_after=self._settings.bridge.spool_after_seconds,
                device_bytes_per_second=self._settings.bridge.device_megabytes_per_second * 1e6,
            )
            threading.Thread(target=self._ensure_topics, args=[stop], daemon=True).start()
            while not stop.is_set():
                self._turn(reading=True)
            self._finish()

    def _turn(self, *, reading: bool) -> None:
        relay, now = self._relay, time.monotonic()
        wait = _BUSY_WAIT_SECONDS if relay.unconfirmed_messages else _IDLE_WAIT_SECONDS
        if relay.stalled(now):
            wait = _RECONNECT_SECONDS
        try:
            if reading and self._link is None:
                self._connect()
            if reading and self._link and relay.wants_more(now):
                self._receive(self._link, wait)
            else:
                self._producer.poll(wait)
        except OSError as error:
            self._lose_link(error)
        self._producer.poll()
        receipts = relay.advance(time.monotonic())
        try:
            if self._link:
                self._link.send(relay.take_acknowledgements(), receipts)
                self._metrics.receipts.inc(len(receipts))
        except OSError as error:
            self._lose_link(error)
        self._observe()

    def _receive(self, link: Link, wait: float) -> None:
        messages, packet_ids = link.receive(wait)
        if messages or packet_ids:
            shed = self._relay.admit(messages, packet_ids, time.time_ns() // 1000, time.monotonic())
            self._metrics.messages.inc(len(messages))
            self._metrics.shed.inc(shed)
            if not link.has_backlog:  # A turn of the loop costs as much as ten messages.
                time.sleep(_GATHER_SECONDS)

    def _connect(self) -> None:
        spool, filters = self._spool, self._subscriptions.filters
        # A name of its own, so that another stack on the same broker cannot take the session.
        if (client_id := spool.recall("client_id")) is None:
            spool.note("client_id", client_id := f"dropless-{secrets.token_hex(6)}")
        self._link = Link(self._address, client_id, self._subscriptions.keeps)
        self._has_connected = True
        earlier = spool.recall("filters")
        if earlier is not None and not self._link.session_present:
            log.error("the broker has lost the bridge's session; stock devices' messages may be lost with it")
            self._sessions_lost += 1
            self._metrics.sessions_lost.inc()
        self._link.subscribe(filters, instead_of=json.loads(earlier or "[]"))
        if earlier != json.dumps(filters):
            spool.note("filters", json.dumps(filters))

    def _lose_link(self, error: OSError) -> None:
        if self._link:
            self._link.close()
        self._link = None
        self._link_problem = f"MQTT broker at {self._address.host}:{self._address.port}: {error}"
        if isinstance(error, Refused) and self._settings.mqtt.url and not self._has_connected:
            # So that `up` says it at once.
            raise DroplessError(self._link_problem, hint="check mqtt.url and mqtt.ca_file")
        self._relay.forget_connection()
        time.sleep(_RECONNECT_SECONDS * (10 if self._settings.mqtt.url else 1))

    def _finish(self) -> None:
        """Acknowledge all that was read, so that a restart doubles no stock message."""
        deadline = time.monotonic() + _FINISH_SECONDS
        while self._relay.unconfirmed_messages and (now := time.monotonic()) < deadline:
            if self._relay.stalled(now):
                break
            self._turn(reading=False)
        self._relay.save(sent_before=math.inf)
        if self._link:
            with contextlib.suppress(OSError):
                self._link.send(self._relay.take_acknowledgements(), [])
            self._link.disconnect()

    def _observe(self) -> None:
        link = self._link
        if link is None or not link.subscribed:
            problem = self._link_problem if link is None else "subscribing"
        elif self._relay.stalled(time.monotonic()):
            problem = self._spool.problem or self._producer.disk_problem or _STALLED
        else:
            problem = None
        if problem != self._problem and problem != "subscribing":
            log.log(logging.WARNING if problem else logging.INFO, problem or "bridging")
        self._problem, self._spooled = problem, self._spool.messages
        self._metrics.unconfirmed.set(self._relay.unconfirmed_messages)
        self._metrics.spooled.set(self._spooled)
        if link and (count := link.broker_dropped) is not None:
            # The broker counts from zero again when it restarts.
            rise = count - self._last_drop_count if count >= self._last_drop_count else count
            self._last_drop_count, self._broker_dropped = count, (self._broker_dropped or 0) + rise
            self._metrics.broker_dropped.inc(rise)

    def _ensure_topics(self, stop: threading.Event) -> None:
        """Beside the loop, which must answer the broker also while Kafka is away."""
        with Admin(self._settings.kafka) as admin:
            while not stop.is_set():
                try:
                    return admin.ensure_topics()
                except DroplessError as error:
                    log.warning("%s", error)
                    stop.wait(1)
        return None
