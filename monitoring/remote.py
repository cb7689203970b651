"""Asks running services over HTTP. This is how the read API gets the signals without access to Kafka."""

import http.client
from collections.abc import Iterator
from contextlib import suppress

import msgspec

from core.settings import Settings
from monitoring.signals import Broker, Signals

ANSWER_SECONDS_MAX = 3


class Snapshot(msgspec.Struct):
    """The monitor's newest measurements."""

    signals: Signals | None = None  # None until its first round is over.
    overdue: dict[int, str] = {}  # For `monitoring.audit.audit`.


class _Health(msgspec.Struct):
    ok: bool
    problem: str | None = None
    risks: list[str] = []


def ask_problem(settings: Settings, service: str, port: int) -> str | None:
    """What a service says is wrong with it, if anything."""
    health = msgspec.json.decode(_health(settings, service, port), type=_Health)
    return None if health.ok else health.problem


def ask_risks(settings: Settings) -> list[str]:
    """Settings of the user's own servers that would break the promise, from the services that answer."""
    risks = []
    for service, port in (("bridge", settings.bridge.metrics_port), ("writer", settings.writer.metrics_port)):
        with suppress(OSError, http.client.HTTPException, msgspec.DecodeError):
            risks += msgspec.json.decode(_health(settings, service, port), type=_Health).risks
    return risks


def unreadable_settings(settings: Settings) -> Iterator[str]:
    """What the promise also rests on, but the server does not tell a client."""
    if settings.mqtt.url:
        yield (
            "your MQTT broker must queue for an absent bridge, and dropless cannot read its limits; "
            "on Mosquitto, set persistence true, max_queued_messages 1000000 and queue_qos0_messages true"
        )
    if settings.kafka.profile == "event-hubs":
        yield (
            "Event Hubs deletes records by age, stored or not, and dropless cannot read that age; "
            f"set each hub's retention to {settings.kafka.retention_hours:g} hours or more"
        )


def ask_monitor(settings: Settings) -> Snapshot:
    """Empty if the monitor does not answer."""
    try:
        return msgspec.json.decode(_health(settings, "monitor", settings.monitor.metrics_port), type=Snapshot)
    except (OSError, http.client.HTTPException, msgspec.DecodeError):
        return Snapshot()


def ask_bridge(settings: Settings) -> Broker:
    return msgspec.json.decode(_health(settings, "bridge", settings.bridge.metrics_port), type=Broker)


def _health(settings: Settings, service: str, port: int) -> bytes:
    address = f"{settings.monitor.host_of(service)}:{port}"
    connection = http.client.HTTPConnection(address, timeout=ANSWER_SECONDS_MAX)
    try:
        connection.request("GET", "/health")
        return connection.getresponse().read()  # A 503 has the same body.
    finally:
        connection.close()
