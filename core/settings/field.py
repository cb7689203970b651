"""The sections that face devices."""

from core.settings.section import Port, Section


class Network(Section):
    host: str | None = None
    """The name or address that devices reach this machine by. Unset, everything stays on loopback."""


class Mqtt(Section):
    url: str | None = None
    """A broker that you run yourself, as mqtt://user:password@host:port or mqtts://."""
    subscribe: tuple[str, ...] = ("#",)
    """The topic filters to ingest from your own broker."""
    exclude: tuple[str, ...] = ()
    """Topic filters to leave out."""
    ca_file: str | None = None
    """The CA that signed your own broker's certificate, if the system does not trust it."""
    port: Port = 1883
    """The managed broker's port on loopback, without TLS."""
    bridge_password: str = ""
    """The bridge's password on the managed broker."""


class Broker(Section):
    name: str = "main"
    """Tells this broker and its bridge from other pairs."""
    metrics_port: Port = 9470

    @property
    def bridge_login(self) -> str:
        # No device's name can begin with "~", so none can take this session.
        return f"~bridge-{self.name}"


class Ingest(Section):
    port: Port = 8080
    """HTTP ingest's port."""
    metrics_port: Port = 9472
