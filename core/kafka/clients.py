"""How both clients reach Kafka, from the one settings section."""

import logging
import ssl
import time
from typing import Any

import confluent_kafka
from confluent_kafka import KafkaError

from core import DroplessError
from core.settings.pipeline import Kafka

Partition = tuple[str, int]  # A Kafka topic and a partition's number.

# Its errors reach callers as KafkaUnavailable; its own account of each retry is noise.
logging.getLogger("kafka").setLevel(logging.CRITICAL)

_EVENT_HUBS_IDLE_MS = 180_000  # It closes connections that are idle for 240 s.
_DIAGNOSIS_SECONDS_MAX = 1


class KafkaUnavailable(DroplessError):
    def __init__(self, kafka: Kafka, cause: object) -> None:
        super().__init__(
            f"Kafka at {kafka.bootstrap}: {cause}",
            hint="check that it runs, and the address and password in the [kafka] settings",
        )


class KafkaRefused(KafkaUnavailable):
    """It answers, so waiting will not help until someone changes a setting."""

    def __init__(self, kafka: Kafka, cause: str, *, hint: str) -> None:
        DroplessError.__init__(self, f"Kafka at {kafka.bootstrap}: {cause}", hint=hint)


def connection_failure(kafka: Kafka) -> KafkaUnavailable:
    """Why no connection can be made. kafka-python calls every such failure a timeout, so ask librdkafka."""
    errors: list[KafkaError] = []
    probe = confluent_kafka.Producer(confluent_settings(kafka) | {"error_cb": errors.append})
    deadline = time.monotonic() + _DIAGNOSIS_SECONDS_MAX
    while not errors and time.monotonic() < deadline:
        probe.poll(0.05)
    for error in errors:
        if error.code() == KafkaError._AUTHENTICATION:
            return KafkaRefused(
                kafka,
                f"it refused the login of {kafka.username} by {kafka.sasl_mechanism}",
                hint="check kafka.username, kafka.password and kafka.sasl_mechanism",
            )
        if error.code() == KafkaError._SSL and "certificate verify failed" in error.str():
            return KafkaRefused(
                kafka,
                "its certificate is not trusted, or is for another name",
                hint="set kafka.ca_file to the CA that signed it, and use a name that it holds",
            )
    # A port that is closed gives an error of its own before "all brokers are down". A hang-up gives none.
    if errors and (errors[0].code() == KafkaError._ALL_BROKERS_DOWN or "PLAINTEXT" in errors[0].str()):
        return KafkaRefused(
            kafka, f"it hangs up on {kafka.security}", hint="check kafka.security against that listener"
        )
    return KafkaUnavailable(kafka, "no answer")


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
        "topic.metadata.refresh.interval.ms": 10_000,  # Added partitions are found within this.
        "log_level": 2,
    }
    if kafka.security.startswith("sasl"):
        settings |= {
            "sasl.mechanism": kafka.sasl_mechanism,
            "sasl.username": kafka.username,
            "sasl.password": kafka.password,
        }
    if kafka.ca_file:
        settings["ssl.ca.location"] = _ca_file(kafka)
    if kafka.profile == "event-hubs":
        settings |= dict.fromkeys(("connections.max.idle.ms", "metadata.max.age.ms"), _EVENT_HUBS_IDLE_MS)
    return settings


def kafka_python_settings(kafka: Kafka) -> dict[str, Any]:
    settings: dict[str, Any] = {
        "bootstrap_servers": kafka.bootstrap.split(","),
        "client_id": "dropless",
        "security_protocol": kafka.security.upper(),
        "ssl_cafile": _ca_file(kafka),
        "reconnect_backoff_max_ms": 500,
        "connections_max_idle_ms": _EVENT_HUBS_IDLE_MS,
        "metadata_max_age_ms": _EVENT_HUBS_IDLE_MS,
    }
    if kafka.security.startswith("sasl"):
        settings |= {
            "sasl_mechanism": kafka.sasl_mechanism,
            "sasl_plain_username": kafka.username,
            "sasl_plain_password": kafka.password,
        }
    return settings


def _ca_file(kafka: Kafka) -> str | None:
    if kafka.ca_file:
        try:
            ssl.create_default_context(cafile=kafka.ca_file)
        except OSError:
            raise KafkaRefused(
                kafka, f"no certificate can be read from {kafka.ca_file}", hint="correct kafka.ca_file"
            ) from None
    return kafka.ca_file
