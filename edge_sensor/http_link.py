"""One HTTP connection to ingest, with one request at a time."""

from __future__ import annotations

import base64
from concurrent.futures import Future
from http.client import HTTPConnection, HTTPResponse, HTTPSConnection
from ssl import SSLContext
from urllib.parse import SplitResult, urlsplit

from edge_sensor import tls
from edge_sensor.errors import SensorError
from edge_sensor.link import CONNECT_SECONDS, LinkEvents
from edge_sensor.login import Login
from edge_sensor.network import Network
from edge_sensor.sending import Message

ANSWER_SECONDS = 60
RETRY_AFTER_SECONDS_MAX = 600
BLOCK_BYTES = 16_000  # The timeout applies to each block, so a slow link is not taken for a dead one.


def ingest_address(login: Login) -> SplitResult:
    try:
        url = urlsplit(login.ingest_url or "")
        if url.scheme in ("http", "https") and url.hostname and url.port != 0:
            return url
    except ValueError:
        pass
    raise SensorError("sending over HTTP needs 'ingest_url' in the device file, as https://host:port")


class HttpLink:
    def __init__(self, network: Network, login: Login, events: LinkEvents) -> None:
        self._network, self._login, self._events = network, login, events
        self._url = ingest_address(login)
        secret = base64.b64encode(f"{login.username}:{login.password}".encode()).decode()
        self._headers = {"Authorization": f"Basic {secret}", "Content-Type": "application/x-ndjson"}
        self._connection: HTTPConnection | None = None
        self._closed = self.has_room = False
        network.blocking(self._connect, self._connected)

    def _connect(self) -> HTTPConnection:
        secure = self._url.scheme == "https"
        self._connection = tls.connect(self._login.ca_pem, self._attempt) if secure else self._attempt(None)
        return self._connection

    def _attempt(self, context: SSLContext | None) -> HTTPConnection:
        host = self._url.netloc
        if context is None:
            connection = HTTPConnection(host, timeout=CONNECT_SECONDS)
        else:
            connection = HTTPSConnection(host, timeout=CONNECT_SECONDS, context=context)
        connection.connect()
        connection.sock.settimeout(ANSWER_SECONDS)
        return connection

    def _connected(self, outcome: Future[HTTPConnection]) -> None:
        if self._finished(outcome.exception()):
            self._events.link_up()

    def send(self, message: Message) -> None:
        self.has_room = False
        self._network.blocking(lambda: self._post(message), lambda outcome: self._answered(message, outcome))

    def _post(self, message: Message) -> HTTPResponse:
        if self._connection is not None and self._connection.sock is not None:
            try:
                return self._request(self._connection, message)
            except OSError:  # Servers close idle connections, and we learn of it only now.
                self._connection.close()
        return self._request(self._connect(), message)

    def _request(self, connection: HTTPConnection, message: Message) -> HTTPResponse:
        size = len(message.payload)
        blocks = (message.payload[start : start + BLOCK_BYTES] for start in range(0, size, BLOCK_BYTES))
        path = f"{self._url.path.rstrip('/')}/v1/outbox/{message.name}"
        connection.request("POST", path, blocks, {**self._headers, "Content-Length": str(size)})
        with connection.getresponse() as response:
            return response

    def _answered(self, message: Message, outcome: Future[HTTPResponse]) -> None:
        if not self._finished(outcome.exception()):
            return
        response = outcome.result()
        if response.status == 204:  # Nothing else is a receipt: a captive portal answers 200 to anything.
            self._events.link_heard([message.name], [])
            return
        asked = response.getheader("Retry-After", "").strip()
        wait = min(float(asked), RETRY_AFTER_SECONDS_MAX) if asked.isdecimal() else 0
        hint = f"; see: dropless device check {self._login.device}" if response.status in (401, 403) else ""
        self._events.link_down(f"{self._login.ingest_url} answered {response.status}{hint}", wait)

    def _finished(self, error: BaseException | None) -> bool:
        """Takes the connection back from the worker, and says whether it is still of use."""
        self.has_room = True
        if self._closed:
            self.close()
        elif error is not None:
            self._events.link_down(f"{self._login.ingest_url}: {error}")
        return not self._closed

    def acknowledge(self, command_id: str) -> None:
        """Commands travel over MQTT only."""

    def keep_alive(self) -> None:
        """An idle connection is left to close, and `send` opens another."""

    def close(self) -> None:
        if self.has_room and self._connection is not None:  # Else a worker has it, until `_finished`.
            self._connection.close()
        self._closed, self.has_room = True, False
