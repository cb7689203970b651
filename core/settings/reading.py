"""The section for the read API and its console."""

from pydantic import Field

from core.settings.section import Port, Section


class Api(Section):
    bind: str = "127.0.0.1"
    """The address that the read API and the console listen on. They speak plain HTTP."""
    port: Port = 8000
    connections: int = Field(default=4, ge=1, le=32)
    """How many queries the read API runs at once. The rest wait their turn."""
    query_seconds: float = Field(default=10, gt=0, le=600)
    """The longest that one query may run. A request starts no new query after this long."""
    metrics_port: Port = 9473

    @property
    def url(self) -> str:
        """Where a browser on this machine finds the console."""
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.bind, self.bind)
        return f"http://[{host}]:{self.port}" if ":" in host else f"http://{host}:{self.port}"
