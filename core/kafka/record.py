"""The Kafka record's format. docs/reference/kafka-record.md describes it; stored records depend on it."""

import zlib

from msgspec import Struct

TOPIC_HEADER = "mqtt_topic"
RECEIVED_AT_HEADER = "received_at"  # Microseconds since 1970, in decimal digits.
CUT_FROM_HEADER = "cut_from"  # Only on a payload too large for Kafka: its real size in bytes.
KEY_CHARS_MAX = 256


class Record(Struct, gc=False):
    offset: int
    topic: str  # The MQTT topic.
    payload: bytes
    received_at: int
    appended_ms: int  # Kafka's own time for it.
    cut_from: int = 0

    def fingerprint(self) -> int:
        """Tells this record from another that a re-made or truncated log holds at the same offset."""
        return zlib.crc32(self.payload, zlib.crc32(f"{self.received_at} {self.topic}".encode()))
