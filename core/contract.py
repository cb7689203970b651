"""The server's side of the contract with devices: what a topic says about its message."""

import re
from itertools import zip_longest

from msgspec import Struct

from core import DroplessError
from edge_sensor.protocol import LINES_MAX, NAME, PAYLOAD_BYTES_MAX

MQTT_PACKET_BYTES_MAX = 1_000_000  # Topic and payload together. Mosquitto closes the connection past it.
KAFKA_RECORD_BYTES_MAX = 1_040_000  # Under the default limits of both Kafka and Event Hubs.
assert PAYLOAD_BYTES_MAX < MQTT_PACKET_BYTES_MAX < KAFKA_RECORD_BYTES_MAX

FILTER_BYTES_MAX = 1_000
FILTER_LEVELS_MAX = 200  # With a deeper one in its ACL file, Mosquitto does not start.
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
    return list(filter(bytes.strip, payload.replace(b"\r", b"\n").split(b"\n")))


def check_filter(topic_filter: str) -> None:
    """Raise unless this is an MQTT topic filter that can also stand on a line of an ACL file."""
    levels = topic_filter.split("/")
    if not topic_filter.isprintable() or not topic_filter or topic_filter != topic_filter.strip():
        fault = "is empty, has a space at one end, or holds a control character"
    elif len(topic_filter.encode()) > FILTER_BYTES_MAX:
        fault = f"is longer than {FILTER_BYTES_MAX} bytes"
    elif len(levels) > FILTER_LEVELS_MAX:
        fault = f"has more than {FILTER_LEVELS_MAX} levels"
    elif "#" in levels[:-1] or any(len(level) > 1 and ("#" in level or "+" in level) for level in levels):
        fault = "misplaces a wildcard: + stands for one whole level, and # for all the rest"
    else:
        return
    raise DroplessError(
        f"the topic filter {topic_filter[:80]!r} {fault}", hint="write it like tele/+/SENSOR or tele/#"
    )


def filter_matches(topic_filter: str, topic: str) -> bool:
    wanted, levels = topic_filter.split("/"), topic.split("/")
    if topic.startswith("$") and wanted[0] in ("+", "#"):
        return False
    if wanted[-1] == "#":
        wanted.pop()
        del levels[len(wanted) :]
    return len(wanted) == len(levels) and all(
        want in ("+", level) for want, level in zip(wanted, levels, strict=True)
    )


def filters_overlap(one: str, other: str) -> bool:
    """Whether some topic matches both."""
    if one.startswith("$") != other.startswith("$"):
        return False
    for mine, theirs in zip_longest(one.split("/"), other.split("/")):
        if "#" in (mine, theirs):
            return True
        if mine is None or theirs is None or (mine != theirs and "+" not in (mine, theirs)):
            return False
    return True
