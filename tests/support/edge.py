"""Stand-ins for what surrounds the edge client: a clock, a broker with receipts, and HTTP ingest."""

import asyncio
import json
import socket
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from amqtt.broker import Broker
from amqtt.client import MQTTClient

from edge_sensor import readings
from edge_sensor.clock import Clock

NOON = 1_800_014_400  # 2027-01-15T12:00:00Z


class FakeClock(Clock):
    """In seconds: `wall` is what the wall clock said when `uptime` was zero."""

    def __init__(self, wall=NOON, boot="boot-1", is_set=False):
        self.boot, self.wall, self.uptime, self.is_set = boot, wall, 0, is_set

    def since_boot(self):
        return round(self.uptime * 1e6)

    def booted_at(self):
        return round(self.wall * 1e6)

    def synchronised(self):
        return self.is_set


def encoded(values, channel="telemetry", uptime=0, **more):
    return [
        readings.encode({"type": "t", "value": value, **more}, channel, uptime * 10**6) for value in values
    ]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def write_device_file(folder, port, device="pump", file="device.json", **more):
    login = {"device": device, "username": device, "password": "secret", "host": "127.0.0.1", "port": port}
    path = folder / file
    path.write_text(json.dumps(login | {"tls": False, "ca_pem": None} | more))
    return path


class Received:
    def __init__(self):
        self.messages = []  # (channel/stream/first-last, payload)

    def lines(self, channel="telemetry"):
        """Each numbered line once, in order of arrival."""
        found = {}
        for name, payload in list(self.messages):
            its_channel, stream, numbers = name.split("/")
            if its_channel == channel:
                for number, line in enumerate(payload.split(b"\n"), int(numbers.split("-")[0])):
                    found.setdefault((stream, number), json.loads(line))
        return list(found.values())

    def values(self, channel="telemetry"):
        return [line["value"] for line in self.lines(channel)]


class ReceiptingBroker(Received):
    """amqtt's broker in a thread, and a client that answers as the bridge does while `answering`."""

    def __init__(self, port=None):
        super().__init__()
        self.port, self.answering, self.acks = port or free_port(), True, []
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)

    def __enter__(self):
        self._thread.start()
        self._call(self._start())
        return self

    def __exit__(self, *_):
        self._call(self._stop())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def command(self, document, device="pump"):
        payload = document if isinstance(document, bytes) else json.dumps(document).encode()
        self._call(self._client.publish(f"to/{device}/commands", payload, qos=1))

    def _call(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(30)

    async def _start(self):
        listeners = {"default": {"type": "tcp", "bind": f"127.0.0.1:{self.port}"}}
        plugins = {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}}
        self._broker = Broker({"listeners": listeners, "plugins": plugins})
        await self._broker.start()
        self._client = MQTTClient(config={"auto_reconnect": False})
        await self._client.connect(f"mqtt://127.0.0.1:{self.port}")
        await self._client.subscribe([("outbox/#", 1), ("to/+/acks", 1)])
        self._answerer = asyncio.create_task(self._answer())

    async def _answer(self):
        while True:
            message = await self._client.deliver_message()
            kind, device, name = message.topic.split("/", 2)
            if kind == "to":
                self.acks.append(message.data.decode())
                continue
            self.messages.append((name, bytes(message.data)))
            if self.answering:
                await self._client.publish(f"to/{device}/receipts", name.encode(), qos=0)

    async def _stop(self):
        self._answerer.cancel()
        await self._client.disconnect()
        await self._broker.shutdown()
        others = asyncio.all_tasks() - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)


@contextmanager
def fake_ingest(tls=None):
    """Answers every POST with its `status` and `headers`."""
    received = Received()
    received.status, received.headers = 204, {}

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            status, headers = received.status, received.headers
            body = self.rfile.read(int(self.headers["Content-Length"]))
            received.messages.append((self.path.removeprefix("/v1/outbox/"), body))
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls is not None:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        received.url = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield received
        finally:
            server.shutdown()
