"""The sections that face devices."""

from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import Field, field_validator, model_validator

from core.settings.section import Port, Section
from edge_sensor.protocol import NAME

LOOPBACK = ("localhost", "127.0.0.1")
_HOST = r"^[A-Za-z0-9_.:-]{1,253}$"
_Address = Annotated[str, Field(pattern=r"^([A-Za-z0-9_.-]+|\[[0-9A-Fa-f:]+\]):[1-9][0-9]{0,4}$")]


class Network(Section):
    host: str | None = Field(default=None, pattern=_HOST)
    """The name or address that devices reach this machine by. Unset, everything stays on loopback."""
    other_hosts: tuple[str, ...] = ()
    """Further names and addresses for the certificate."""
    brokers: tuple[_Address, ...] = ()
    """Every broker on this registry, as host:port. Device files list them, so that devices fail over."""
    bind: str | None = Field(default=None, pattern=_HOST)
    """The address that devices' listeners use. Unset, it is every address, unless `host` is loopback."""
    certificate_file: str | None = None
    """Your own certificate and its chain, as PEM. Unset, dropless makes one and renews it."""
    key_file: str | None = None
    """Your own certificate's key, as PEM with no passphrase."""
    ca_file: str | None = None
    """The CA that signed your own certificate, if devices do not already trust it."""

    @model_validator(mode="after")
    def _own_certificate_is_whole(self) -> Self:
        own = (self.certificate_file, self.key_file, self.host)
        if (self.certificate_file or self.key_file or self.ca_file) and not all(own):
            raise ValueError("your own certificate needs host, certificate_file and key_file")
        return self

    @property
    def listen_address(self) -> str:
        if self.bind:
            return self.bind
        if self.host is None or self.host in LOOPBACK:
            return "127.0.0.1"
        return "::" if ":" in str(self.host) else "0.0.0.0"


class Mqtt(Section):
    url: str | None = None
    """A broker that you run yourself, as mqtt://user:password@host:port or mqtts://."""
    subscribe: tuple[str, ...] = ("#",)
    """The topic filters to ingest from your own broker."""
    exclude: tuple[str, ...] = ()
    """Topic filters to leave out."""
    ca_file: str | None = None
    """The CA that signed your own broker's certificate, if the system does not trust it."""
    host: str = Field(default="127.0.0.1", pattern=_HOST)
    """Where our services reach the managed broker. Only compose changes it, which opens `port` to others."""
    port: Port = 1883
    """The managed broker's port on loopback, without TLS."""
    tls_port: Port = 8883
    """The managed broker's port for devices, once `network.host` is set."""
    allow_plaintext: bool = False
    """Opens `plaintext_port` for firmware without TLS. Anyone on the way can read its passwords."""
    plaintext_port: Port = 1884
    bridge_password: str = ""
    """The bridge's password on the managed broker."""

    @field_validator("url")
    @classmethod
    def _is_mqtt_url(cls, url: str | None) -> str | None:
        if url and not _reads_as_meant(url):
            raise ValueError(
                "write it as mqtt://user:password@host:1883 or mqtts://, "
                "with any / ? or # in the password as %2F %3F %23"
            )
        return url or None


def _reads_as_meant(url: str) -> bool:
    """An unescaped / ? or # would turn part of the password into the address, which is printed."""
    try:
        parts = urlsplit(url)
        whole = (
            parts.hostname
            and parts.port != 0
            and not (parts.path.strip("/") or parts.query or parts.fragment)
        )
    except ValueError:
        return False
    return bool(whole) and parts.scheme in ("mqtt", "mqtts")


class Broker(Section):
    name: str = Field(default="main", pattern=f"^{NAME}$")
    """Tells this broker and its bridge from other pairs."""
    password: str = ""
    """The password that commands, heartbeats and probes are published with."""
    queue_messages: int = Field(default=10_000_000, ge=1000, le=2_000_000_000)
    """The most messages that Mosquitto holds for an absent bridge. Restart Mosquitto after a change."""
    queue_megabytes: int = Field(default=1000, ge=1, le=2000)
    """The same limit for the size of their payloads."""
    autosave_seconds: int = Field(default=30, ge=1)
    """How often Mosquitto saves its queues. It serves nobody while it does."""
    heartbeat_seconds: int = Field(default=60, ge=0)
    """How often connected devices get a heartbeat. 0 sends none."""
    metrics_port: Port = 9470

    # No device's name can begin with "~", so none can take these sessions.
    @property
    def bridge_login(self) -> str:
        return f"~bridge-{self.name}"

    @property
    def service_login(self) -> str:
        return f"~broker-{self.name}"

    @property
    def probe_login(self) -> str:
        return f"~probe-{self.name}"


class Ingest(Section):
    port: Port = 8080
    """HTTP ingest's port. It speaks TLS once `network.host` is set."""
    body_megabytes: int = Field(default=8, ge=1, le=32)
    """The largest request. A larger one gets 413."""
    requests_per_second: float = Field(default=500, gt=0)
    """One device's sustained rate. It may send ten seconds' worth at once, and then gets 429."""
    metrics_port: Port = 9472
