"""The section for the read API and its console."""

from core.settings.section import Port, Section


class Api(Section):
    bind: str = "127.0.0.1"
    """The address that the read API and the console listen on."""
    port: Port = 8000
    metrics_port: Port = 9473
