"""The sections for metrics, alerts and dashboards."""

from core.settings.section import Port, Section


class Monitor(Section):
    metrics_bind: str = "127.0.0.1"
    """The address that every service's metrics and health check listen on."""
    metrics_port: Port = 9474


class Prometheus(Section):
    enabled: bool = True
    """Whether `up` starts Prometheus when it is installed."""
    port: Port = 9475


class Grafana(Section):
    enabled: bool = True
    """Whether `up` starts Grafana when it is installed."""
    port: Port = 3300
    password: str = ""
