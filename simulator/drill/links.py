"""TCP proxies on loopback, which can be cut, silenced or slowed."""

import asyncio
import socket
import struct
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Literal

from stack.child import LOOPBACK

State = Literal["up", "cut", "silent", "slow"]

SLOW_BYTES, SLOW_SECONDS = 4_000, 0.2  # A slow link carries this much, after this long, in each direction.
_READ_BYTES = 1 << 20
_RESET = struct.pack("ii", 1, 0)
# PostgreSQL's CommandComplete messages.
_COPIED, _COMMITTED = b"COPY ", b"C\0\0\0\x0bCOMMIT\0"


class Link:
    """`port` leads to `target`. Any thread may call it."""

    def __init__(self, loop: asyncio.AbstractEventLoop, target: int) -> None:
        self._loop, self._target = loop, target
        self._ends: set[asyncio.StreamWriter] = set()
        self.state: State = "up"
        serving = asyncio.start_server(self._carry, LOOPBACK, limit=_READ_BYTES)
        self._server = asyncio.run_coroutine_threadsafe(serving, loop).result()
        self.port: int = self._server.sockets[0].getsockname()[1]

    def reset(self) -> None:
        """Breaks every connection, and discards what it held."""
        self._loop.call_soon_threadsafe(lambda: _reset(*self._ends))

    def answer(self, chunk: bytes, connection: object) -> bytes:
        """What the client gets of the server's bytes."""
        return chunk

    async def _carry(self, from_client: asyncio.StreamReader, client: asyncio.StreamWriter) -> None:
        ends = {client}
        self._ends |= ends
        try:
            with suppress(OSError, asyncio.CancelledError):
                if self.state == "cut":
                    raise ConnectionResetError
                from_server, server = await asyncio.open_connection(LOOPBACK, self._target, limit=_READ_BYTES)
                ends.add(server)
                self._ends |= ends
                await asyncio.gather(self._pump(from_client, server), self._pump(from_server, client, True))
                client.close()
                server.close()
                await asyncio.gather(client.wait_closed(), server.wait_closed())
        finally:
            _reset(*ends)
            self._ends -= ends

    async def _pump(
        self, source: asyncio.StreamReader, sink: asyncio.StreamWriter, back: bool = False
    ) -> None:
        while True:
            chunk = await source.read(SLOW_BYTES if self.state == "slow" else _READ_BYTES)
            if self.state == "slow":
                await asyncio.sleep(SLOW_SECONDS)
            while self.state == "silent":
                await asyncio.sleep(0.02)
            if sink.is_closing():
                raise ConnectionResetError
            if not chunk:
                sink.write_eof()
                return
            sink.write(self.answer(chunk, source) if back else chunk)
            await sink.drain()


class KafkaLink(Link):
    def answer(self, chunk: bytes, connection: object) -> bytes:
        """Kafka tells clients its own address, and they would go round the proxy."""
        host = LOOPBACK.encode()
        return chunk.replace(host + self._target.to_bytes(4), host + self.port.to_bytes(4))


class PostgresLink(Link):
    def __init__(self, loop: asyncio.AbstractEventLoop, target: int) -> None:
        super().__init__(loop, target)
        self._lost: threading.Event | None = None
        self._copying: set[object] = set()

    def lose_commit_reply(self, patience: float) -> bool:
        """Breaks the next connection that commits rows, in place of telling it so. False if none did."""
        self._copying = set()
        self._lost = lost = threading.Event()
        lost.wait(patience)
        self._lost = None
        return lost.is_set()

    def answer(self, chunk: bytes, connection: object) -> bytes:
        if (lost := self._lost) and not lost.is_set():
            if _COPIED in chunk:
                self._copying.add(connection)
            if _COMMITTED in chunk and connection in self._copying:
                lost.set()
                raise ConnectionResetError
        return chunk


def _reset(*ends: asyncio.StreamWriter) -> None:
    for end in ends:
        with suppress(OSError):  # It is closed already.
            end.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _RESET)
        end.transport.abort()


@contextmanager
def loop_for_links() -> Iterator[asyncio.AbstractEventLoop]:
    runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
    loop, done = runner.get_loop(), asyncio.Event()

    def run() -> None:
        with runner:
            runner.run(done.wait())

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    try:
        yield loop
    finally:
        loop.call_soon_threadsafe(done.set)
        thread.join()
