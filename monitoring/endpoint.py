"""The /metrics and /health pages that every service has."""

import socket
import threading
from collections.abc import Callable, Mapping
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import TCPServer

import msgspec
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, ProcessCollector, generate_latest

from core import DroplessError

Health = Callable[[], Mapping[str, object]]
SILENT_CLIENT_SECONDS_MAX = 10  # Then its connection is closed, and its thread ends.


class Endpoint(ThreadingHTTPServer):
    """`shutdown()` stops it and frees its port. So does the end of the process."""

    def __init__(self, bind: str, port: int, registry: CollectorRegistry, health: Health) -> None:
        self.address_family = socket.AF_INET6 if ":" in bind else socket.AF_INET
        self.registry = registry
        self.health = health
        super().__init__((bind, port), _Pages)

    def server_bind(self) -> None:
        TCPServer.server_bind(self)  # HTTPServer's also looks up the host's name, which can take seconds.

    def shutdown(self) -> None:
        super().shutdown()
        self.server_close()


class _Pages(BaseHTTPRequestHandler):
    server: Endpoint
    timeout = SILENT_CLIENT_SECONDS_MAX

    def do_GET(self) -> None:
        match self.path.partition("?")[0]:
            case "/metrics":
                self._answer(HTTPStatus.OK, CONTENT_TYPE_LATEST, generate_latest(self.server.registry))
            case "/health":
                health = self.server.health()
                status = HTTPStatus.OK if health["ok"] else HTTPStatus.SERVICE_UNAVAILABLE
                self._answer(status, "application/json", msgspec.json.encode(health))
            case _:
                self._answer(HTTPStatus.NOT_FOUND, "text/plain", b"The pages are /metrics and /health.\n")

    def _answer(self, status: HTTPStatus, content_type: str, body: bytes) -> None:
        try:
            self.send_response(status)
            self.send_header("Content-Type", content_type)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)
        except ConnectionError:
            pass  # The client gave up waiting.

    def log_message(self, format: str, *args: object) -> None:
        """A line for every scrape would bury the service's own log."""


def serve(bind: str, port: int, registry: CollectorRegistry, health: Health) -> Endpoint:
    """Answer from a background thread, adding the process's own metrics to `registry`."""
    try:
        endpoint = Endpoint(bind, port, registry, health)
    except OSError as error:
        raise DroplessError(
            f"cannot serve metrics on {bind}:{port}: {error.strerror}",
            hint="stop what holds the port, or change this service's metrics_port in dropless.toml",
        ) from None
    ProcessCollector(registry=registry)
    threading.Thread(target=endpoint.serve_forever, name="metrics", daemon=True).start()
    return endpoint
