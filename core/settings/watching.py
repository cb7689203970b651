"""The sections for metrics, alerts and dashboards."""

from pydantic import Field

from core.settings.section import Port, Section


class Monitor(Section):
    metrics_bind: str = "127.0.0.1"
    """The address that every service's metrics and health check listen on."""
    metrics_port: Port = 9474
    services_by_name: bool = False
    """Reach each service at a host of its own name (bridge, monitor, prometheus), as under compose."""
    interval_seconds: float = Field(default=5, ge=0.1, le=300)
    """How often the monitor measures, and Prometheus collects."""
    silent_after_minutes: float = Field(default=15, gt=0, le=366 * 24 * 60)
    """A device not heard from for this long is silent."""
    rows_per_minute_min: float = Field(default=0, ge=0)
    """The alert's floor. At 0, it fires when rows stop altogether after having flowed."""
    lag_seconds_max: float = Field(default=60, gt=0)
    """When a record has waited in Kafka for longer, the stack is unhealthy."""
    disk_days_min: float = Field(default=7, gt=0)
    """Warn when the disk would be full in fewer days."""

    def host_of(self, service: str, bind: str | None = None) -> str:
        """Where to reach a service that listens on `bind` (by default `metrics_bind`), as in a URL."""
        if self.services_by_name:
            return service
        bind = bind or self.metrics_bind
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(bind, bind)
        return f"[{host}]" if ":" in host else host


class Prometheus(Section):
    enabled: bool = True
    """Whether `up` starts Prometheus when it is installed."""
    bind: str = "127.0.0.1"
    """The address that Prometheus listens on. It asks for no password."""
    port: Port = 9475
    retention_days: int = Field(default=15, ge=2)
    """How long metrics are kept."""
    alertmanagers: tuple[str, ...] = ()
    """Your Alertmanagers, as host:port. They turn alerts into mail, chat messages or pages."""


class Grafana(Section):
    enabled: bool = True
    """Whether `up` starts Grafana when it is installed."""
    bind: str = "127.0.0.1"
    """The address that Grafana listens on."""
    port: Port = 3300
    password: str = ""
    """The password of Grafana's user `admin`, set at its first start."""
