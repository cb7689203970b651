"""The names and limits that devices and servers agree on. See docs/reference/outbox-protocol.md."""

import re

TELEMETRY_CHANNEL = "telemetry"
ALARM_CHANNEL = "alarms"
AUDIT_CHANNEL = "_audit"  # Carries the outbox's reports about itself, not readings.

# Each limit is below the next hop's, so that nothing an outbox accepts is refused and resent for ever.
PAYLOAD_BYTES_MAX = 900_000
LINES_MAX = 10_000  # Readings in one message.
NAME_CHARS_MAX = 200  # A reading's type, sensor_id or id.

NAME = r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,63}"  # A device, channel or stream. Safe in topics, ACLs and paths.
NAME_PATTERN = re.compile(NAME)


def outbox_topic(device: str, channel: str, stream: str, first: int, last: int) -> str:
    return f"outbox/{device}/{receipt(channel, stream, first, last)}"


def receipt(channel: str, stream: str, first: int, last: int) -> str:
    """A receipt's payload is the end of the topic that it answers."""
    return f"{channel}/{stream}/{first}-{last}"


def receipts_topic(device: str) -> str:
    return f"to/{device}/receipts"


def commands_topic(device: str) -> str:
    return f"to/{device}/commands"


def acks_topic(device: str) -> str:
    return f"to/{device}/acks"
