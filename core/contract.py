"""The server's side of the contract with devices: what a topic says about its message."""

import re

from msgspec import Struct

from edge_sensor.protocol import LINES_MAX, NAME, PAYLOAD_BYTES_MAX

MQTT_PACKET_BYTES_MAX = 1_000_000  # Topic and payload together. Mosquitto closes the connection past it.
KAFKA_RECORD_BYTES_MAX = 1_040_000  # Under the default limits of both Kafka and Event Hubs.
assert PAYLOAD_BYTES_MAX < MQTT_PACKET_BYTES_MAX < KAFKA_RECORD_BYTES_MAX

RESERVED_PREFIXES = ("devices/", "outbox/", "to/", "$")

_DEVICE_TOPIC = re.compile(rf"(?:devices|outbox)/({NAME})(?:/([^/]*).*)?", re.DOTALL)
_NUMBER = r"([1-9][0-9]{0,17})"
_OUTBOX_TOPIC = re.compile(rf"outbox/({NAME})/({NAME})/({NAME})/{_NUMBER}-{_NUMBER}")


class OutboxTopic(Struct, frozen=True, gc=False):
    device: str
    channel: str
    stream: str
    first: int
    last: int


def parse_outbox_topic(topic: str) -> OutboxTopic | None:
    """None for any topic that does not name a valid run of an outbox's readings."""
    match = _OUTBOX_TOPIC.fullmatch(topic)
    if match is None:
        return None
    device, channel, stream, first, last = match.groups()
    parsed = OutboxTopic(device, channel, stream, int(first), int(last))
    return parsed if 0 <= parsed.last - parsed.first < LINES_MAX else None


def device_and_channel(topic: str) -> tuple[str, str] | None:
    """None for a vendor's topic."""
    match = _DEVICE_TOPIC.fullmatch(topic)
    return (match[1], match[2] or "") if match else None


def outbox_lines(payload: bytes) -> list[bytes]:
    """An outbox message's readings. Blank lines and the CR of a CRLF are not part of any."""
    return [line for line in payload.splitlines() if line and not line.isspace()]
