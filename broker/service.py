"""The service beside Mosquitto: logins, certificates and commands. It never starts or stops it."""

import threading
import time

from prometheus_client import CollectorRegistry, Counter, Gauge

from broker import certificates
from broker.devices import require_managed_broker
from broker.dispatching import Acknowledgements, Dispatcher
from broker.enforcing import Enforcer
from broker.link import Link
from broker.presence import REFUSALS, Presence
from broker.verbosity import Verbosity
from core.registry import Follower
from core.settings import Settings
from edge_sensor.protocol import acks_topic

TICK_SECONDS = 0.2


class Broker:
    def __init__(self, settings: Settings, registry: CollectorRegistry) -> None:
        require_managed_broker(settings)
        sent = Counter("dropless_broker_commands_sent_total", "Copies of commands sent.", registry=registry)
        refusals = Counter(
            "dropless_broker_refusals_total", "Clients refused or cut off.", ["reason"], registry=registry
        )
        for reason in REFUSALS:
            refusals.labels(reason)

        acks = Acknowledgements()
        self._heartbeat_seconds = settings.broker.heartbeat_seconds
        self._follower = Follower(settings, "broker", settings.broker.name)
        self._link = Link(settings, settings.broker.service_login, listen=(acks_topic("+"), acks.receive))
        self._presence = presence = Presence(settings, self._follower, refusals)
        self._enforcer = enforcer = Enforcer(settings, self._follower, self._link, presence)
        self._dispatcher = Dispatcher(self._link, presence, acks, sent)

        Gauge(
            "dropless_broker_connected_devices", "Devices connected over MQTT.", registry=registry
        ).set_function(lambda: len(presence.seconds_connected()))
        if enforcer.certificate:
            Gauge(
                "dropless_broker_certificate_expiry_timestamp_seconds",
                "When the certificate that devices are shown expires.",
                registry=registry,
            ).set_function(lambda: certificates.expiry(str(enforcer.certificate)).timestamp())

    def run(self, stop: threading.Event) -> None:
        heartbeat_at = time.monotonic() + self._heartbeat_seconds
        with self._link, self._follower.running(stop, self._dispatcher.send_commands) as check_follower:
            verbosity = Verbosity(len(self._follower.snapshot.logins))
            while not stop.is_set():
                check_follower()
                self._follower.changed.clear()
                self._presence.read_log()
                self._enforce(verbosity)
                if self._heartbeat_seconds and time.monotonic() >= heartbeat_at:
                    heartbeat_at = time.monotonic() + self._heartbeat_seconds
                    self._dispatcher.send_heartbeats(self._heartbeat_seconds)
                self._follower.changed.wait(TICK_SECONDS)

    def _enforce(self, verbosity: Verbosity) -> None:
        snapshot = self._follower.snapshot
        verbose = verbosity.wanted(
            time.time(),
            asked_until=snapshot.watch_until.timestamp() if snapshot.watch_until else 0,
            logins=len(snapshot.logins),
            connections=len(self._presence),
            lines=self._presence.lines_read,
        )
        self._enforcer.step(snapshot, verbose=verbose)

    def health(self) -> dict[str, object]:
        problem = self._enforcer.problem or self._follower.problem or self._enforcer.certificate_problem
        if not (problem or self._link.connected.is_set()):
            problem = "Mosquitto is not answering"
        return {"ok": False, "problem": problem} if problem else {"ok": True}
