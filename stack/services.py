"""Our own services: how each is built, and how it runs as a child."""

import logging
import pkgutil
import signal
import subprocess
import sys
import threading
from pathlib import Path
from typing import BinaryIO

from core.settings import Settings
from stack.child import LOOPBACK, Child, http_problem, spawn

CLASSES = {
    "broker": "broker.service:Broker",
    "bridge": "bridge.service:Bridge",
    "ingest": "bridge.http.service:Ingest",
    "writer": "writer.service:Writer",
    "api": "read_api.service:Api",
    "monitor": "monitoring.service:Monitor",
}
# -P, or a folder named like one of our packages, in the working folder, would be imported in its place.
PYTHON = [sys.executable, "-P"]


class Service(Child):
    def __init__(self, settings: Settings, kind: str, index: int = 0) -> None:
        super().__init__(settings)
        self.kind, self.index = kind, index
        self.name = f"{kind}-{index + 1}" if index else kind
        self._section = getattr(settings, kind)
        self.metrics_port: int = self._section.metrics_port + index

    @property
    def ports(self) -> dict[str, int]:
        public = {f"{self.kind}.port": self._section.port} if self.kind in ("ingest", "api") else {}
        return public | {f"{self.kind}.metrics_port": self.metrics_port}

    @property
    def host(self) -> str:
        hosts = {"ingest": self.settings.network.host or LOOPBACK, "api": self.settings.api.bind}
        return hosts.get(self.kind, self.settings.monitor.metrics_bind)

    def start(self, output: BinaryIO | None) -> subprocess.Popen[bytes]:
        flags = {"writer": ["--index", str(self.index)], "broker": ["--no-mosquitto"]}.get(self.kind, [])
        command = ["-m", "dropless", "run", self.kind, *flags, "--dir", str(self.settings.folder)]
        return spawn([*PYTHON, *command], output, cwd=self.settings.folder)

    def problem(self) -> str | None:
        return http_problem(self.settings.monitor.metrics_bind, self.metrics_port, "/health")

    def run(self, stop: threading.Event) -> None:
        """In this process, until `stop` is set."""
        from prometheus_client import CollectorRegistry

        from monitoring.endpoint import serve

        registry = CollectorRegistry()
        index = [self.index] if self.kind == "writer" else []
        service = pkgutil.resolve_name(CLASSES[self.kind])(self.settings, registry, *index)
        serve(self.settings.monitor.metrics_bind, self.metrics_port, registry, service.health)
        logging.getLogger(self.name).info("started")
        service.run(stop)


def configure_logging(file: Path | None = None) -> None:
    logging.basicConfig(
        filename=file,
        level=logging.INFO,
        format="%(asctime)s %(levelname)s %(name)s: %(message)s",
        datefmt="%Y-%m-%d %H:%M:%S",
    )


def stop_on_signals() -> threading.Event:
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        # From another thread, since the handler may interrupt this one while it holds the event's lock.
        signal.signal(number, lambda *_: threading.Thread(target=stop.set).start())
    return stop
