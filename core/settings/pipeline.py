"""The sections for the way from the bridge to the database."""

import re
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, field_validator, model_validator

from core.settings.section import Port, Section

_SERVER = re.compile(r"([\w.-]+|\[[0-9a-fA-F:]+\]):\d{1,5}")
_EVENT_HUBS_LOGIN = {"username": "$ConnectionString"}


class Kafka(Section):
    servers: str | None = None
    """A Kafka that you run yourself, as host:port,host:port. dropless deletes nothing there."""
    host: str = "127.0.0.1"
    """Where the managed Kafka is reached. Only compose changes it."""
    port: Port = 9092
    """The managed Kafka's port on loopback."""
    controller_port: Port = 9093
    """The managed Kafka's second port on loopback, which only it uses."""
    security: Literal["plaintext", "ssl", "sasl_plaintext", "sasl_ssl"] = "sasl_plaintext"
    """With `servers`, the default is sasl_ssl with a password, ssl with `ca_file` alone, else plaintext."""
    sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] = "PLAIN"
    """How to log in to your own Kafka."""
    username: str = "dropless"
    """The SASL user. Under the event-hubs profile, the default is $ConnectionString."""
    password: str = ""
    """The SASL password. On Event Hubs, the connection string."""
    ca_file: str | None = None
    """The CA that signed your own Kafka's certificates, if the system does not trust it. An absolute path."""
    profile: Literal["kafka", "event-hubs"] = "kafka"
    """event-hubs keeps to the limits of Azure Event Hubs' Kafka endpoint."""
    telemetry_topic: str = "telemetry"
    """The topic for every channel but alarms, and for vendor topics."""
    telemetry_partitions: int = Field(default=8, ge=1, le=1000)
    """Its partitions when it is made. Raising it adds more, on the managed Kafka only."""
    alarms_topic: str = "alarms"
    """The topic for the channel alarms."""
    alarms_partitions: int = Field(default=2, ge=1, le=1000)
    """The same as `telemetry_partitions`, for that topic."""
    group: str = "dropless-writer"
    """The writers' consumer group."""
    retention_hours: float = Field(default=72, ge=0)
    """Records are deleted once they are both this old and stored. Your own Kafka must keep them as long."""
    free_megabytes_min: int = Field(default=512, ge=0)
    """With less free on the managed Kafka's disk, it is sent nothing, and devices hold their readings."""

    @model_validator(mode="before")
    @classmethod
    def _defaults_for_own_servers(cls, given: dict[str, Any]) -> dict[str, Any]:
        """A password never crosses a network in the clear unless the user says so."""
        if not given.get("servers"):
            return given
        security = "sasl_ssl" if given.get("password") else "ssl" if given.get("ca_file") else "plaintext"
        login = _EVENT_HUBS_LOGIN if given.get("profile") == "event-hubs" else {}
        return {"security": security} | login | given

    @field_validator("security", mode="before")
    @classmethod
    def _lower_case(cls, security: object) -> str:
        return str(security).lower()  # Kafka's own files write it in capitals.

    @field_validator("sasl_mechanism", mode="before")
    @classmethod
    def _upper_case(cls, mechanism: object) -> str:
        return str(mechanism).upper()

    @field_validator("servers")
    @classmethod
    def _addresses(cls, servers: str | None) -> str | None:
        if not servers:
            return None
        addresses = [server.strip() for server in servers.split(",")]
        if not all(map(_SERVER.fullmatch, addresses)):
            raise ValueError("write it as host:port,host:port, with the login in username and password")
        return ",".join(addresses)

    @field_validator("ca_file")
    @classmethod
    def _absolute(cls, path: str | None) -> str | None:
        if path and not Path(path).is_absolute():
            raise ValueError("give its whole path, from /")
        return path

    @property
    def bootstrap(self) -> str:
        return self.servers or f"{self.host}:{self.port}"

    @property
    def partitions(self) -> dict[str, int]:
        return {self.telemetry_topic: self.telemetry_partitions, self.alarms_topic: self.alarms_partitions}


class Bridge(Section):
    spool_after_seconds: float = Field(default=1, gt=0)
    """When Kafka has confirmed nothing for this long, stock devices' messages move to the bridge's disk."""
    device_megabytes_per_second: float = Field(default=8, gt=0)
    """Past this, for long, a device's messages wait in its outbox or on the bridge's disk. None is lost."""
    metrics_port: Port = 9471
    """The port of the bridge's metrics and health check."""


class Writer(Section):
    processes: int = Field(default=1, ge=1, le=10)
    """How many writers `up` runs."""
    batch_size: int = Field(default=10_000, ge=1, le=100_000)
    """The most messages in one transaction."""
    batch_delay_ms: int = Field(default=50, ge=1, le=60_000)
    """The longest wait for a batch to fill."""
    time_past_days: float = Field(default=5 * 365.25, gt=0, le=50 * 365)
    """A device's time this far before arrival is implausible, and the arrival time is used."""
    time_future_minutes: float = Field(default=10, ge=0, le=366 * 24 * 60)
    """The same for a time after arrival."""
    id_memory_days: int = Field(default=30, ge=30)
    """How long a reading's id is remembered."""
    metrics_port: Port = 9480
    """The first writer's. Each further writer takes the next port."""
