"""How both clients reach Kafka, from the one settings section."""

import logging
from typing import Any

from core import DroplessError
from core.settings.pipeline import Kafka

Partition = tuple[str, int]  # A Kafka topic and a partition's number.

# Its errors reach callers as KafkaUnavailable; its own account of each retry is noise.
logging.getLogger("kafka").setLevel(logging.CRITICAL)

_EVENT_HUBS_IDLE_MS = 180_000  # It closes connections that are idle for 240 s.


class KafkaUnavailable(DroplessError):
    def __init__(self, kafka: Kafka, cause: object) -> None:
        super().__init__(
            f"Kafka at {kafka.bootstrap}: {cause}",
            hint="check that it runs, and the address and password in the [kafka] settings",
        )


def confluent_settings(kafka: Kafka) -> dict[str, Any]:
    settings: dict[str, Any] = {
        "bootstrap.servers": kafka.bootstrap,
        "client.id": "dropless",
        "security.protocol": kafka.security,
        "socket.keepalive.enable": True,
        "socket.nagle.disable": True,
        "reconnect.backoff.max.ms": 1_000,
        "allow.auto.create.topics": False,
        "enable.metrics.push": False,
        "topic.metadata.refresh.interval.ms": 30_000,  # Added partitions are found within this.
        "log_level": 2,
    }
    if kafka.security.startswith("sasl"):
        settings |= {
            "sasl.mechanism": kafka.sasl_mechanism,
            "sasl.username": kafka.username,
            "sasl.password": kafka.password,
        }
    if kafka.ca_file:
        settings["ssl.ca.location"] = kafka.ca_file
    if kafka.profile == "event-hubs":
        settings["connections.max.idle.ms"] = _EVENT_HUBS_IDLE_MS
    return settings


def kafka_python_settings(kafka: Kafka) -> dict[str, Any]:
    settings: dict[str, Any] = {
        "bootstrap_servers": [server.strip() for server in kafka.bootstrap.split(",")],
        "client_id": "dropless",
        "security_protocol": kafka.security.upper(),
        "ssl_cafile": kafka.ca_file,
        "reconnect_backoff_max_ms": 500,
        "connections_max_idle_ms": _EVENT_HUBS_IDLE_MS,
    }
    if kafka.security.startswith("sasl"):
        settings |= {
            "sasl_mechanism": kafka.sasl_mechanism,
            "sasl_plain_username": kafka.username,
            "sasl_plain_password": kafka.password,
        }
    return settings
