"""uvicorn, made fit to face a network with no proxy in front."""

import asyncio
import logging
import ssl
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

import uvicorn
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

log = logging.getLogger(__name__)

HEAD_BYTES_MAX = 64_000
HEAD_SECONDS_MAX = 60


class BoundedProtocol(HttpToolsProtocol):
    """uvicorn alone would wait for ever for a request's headers, and keep any amount of them."""

    _head_bytes = 0
    _head_timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._expect_head()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_expecting()
        super().connection_lost(exc)

    def data_received(self, data: bytes | memoryview) -> None:
        self._head_bytes += len(data)
        super().data_received(data)
        if self._head_bytes > HEAD_BYTES_MAX:
            self.transport.abort()

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._expect_head()

    def on_headers_complete(self) -> None:
        self._stop_expecting()
        self._head_bytes = 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        super().on_body(body)

    def _expect_head(self) -> None:
        self._head_timer = self._head_timer or self.loop.call_later(HEAD_SECONDS_MAX, self.transport.abort)

    def _stop_expecting(self) -> None:
        if self._head_timer:
            self._head_timer.cancel()
        self._head_timer = None


class Server(uvicorn.Server):
    def capture_signals(self) -> AbstractContextManager[None]:  # type: ignore[override]
        return nullcontext()  # Whoever runs the service turns signals into `stop`.


class RenewingTls:
    """`context` shows each new connection the latest certificate that loaded."""

    def __init__(self, chain: Path, key: Path) -> None:
        self._files = (chain, key)
        self._seen: list[bytes] = []
        self._latest: ssl.SSLContext | None = None
        self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.context.sni_callback = self._choose  # Called whether or not the client names a host.
        self.problem: str | None = "no certificate has been loaded yet"

    def refresh(self) -> None:
        try:
            content = [file.read_bytes() for file in self._files]
            if content == self._seen:
                return
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*self._files, password="")
        except OSError as error:
            if self._latest is None:
                self.problem = f"cannot load the certificate {self._files[0]}: {error}"
            return  # A renewal may be half written. The broker service reports one that stays wrong.
        log.info("loaded the certificate %s", self._files[0])
        self._latest, self._seen, self.problem = context, content, None

    def _choose(self, connection: ssl.SSLSocket | ssl.SSLObject, _name: str | None, _first: object) -> None:
        if self._latest:
            connection.context = self._latest
