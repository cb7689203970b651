"""HTTP ingest, as a service."""

import asyncio
import socket
import threading
import time
from collections.abc import Callable

import uvicorn
import uvloop
from prometheus_client import CollectorRegistry

from bridge.http.app import make_app
from bridge.http.confirming import CONFIRM_SECONDS, Confirmer
from bridge.http.server import BoundedProtocol, RenewingTls, Server
from core import DroplessError
from core.kafka import Admin, KafkaUnavailable, Producer
from core.registry import Follower
from core.registry.tls import server_files
from core.settings import Settings
from core.settings.files import disk_problem

KAFKA_CHECK_SECONDS = 3
CERTIFICATE_CHECK_SECONDS = 2


class Ingest:
    def __init__(self, settings: Settings, registry: CollectorRegistry) -> None:
        self._settings = settings
        self._follower = Follower(settings, "ingest", f"{socket.gethostname()}:{settings.ingest.port}")
        self._disk = settings.managed_disk("kafka")
        self._confirmer = Confirmer(Producer(settings.kafka, disk=self._disk))
        self._tls = RenewingTls(*server_files(settings)) if settings.network.host else None
        self._kafka_problem: str | None = "Kafka has not answered yet"
        config = uvicorn.Config(
            make_app(settings.ingest, self._follower, self._confirmer, self.health, registry),
            http=BoundedProtocol,
            ws="none",
            lifespan="off",
            log_config=None,
            log_level="warning",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=75,  # A TLS handshake costs more than a minute's readings on a metered link.
            timeout_graceful_shutdown=2,
        )
        config.load()
        config.ssl = self._tls.context if self._tls else None
        self._server = Server(config)

    def run(self, stop: threading.Event) -> None:
        address, port = self._settings.network.listen_address, self._settings.ingest.port
        family = socket.AF_INET6 if ":" in address else socket.AF_INET
        try:
            listener = socket.create_server((address, port), family=family, dualstack_ipv6=address == "::")
        except OSError as error:
            raise DroplessError(
                f"cannot listen on {address}:{port}: {error.strerror}",
                hint="change ingest.port or network.bind",
            ) from None
        threading.Thread(target=self._watch_kafka, args=[stop], name="kafka", daemon=True).start()
        with listener, self._follower.running(stop) as check_follower:
            uvloop.run(self._serve(listener, stop, check_follower))

    def health(self) -> dict[str, object]:
        """It needs PostgreSQL only until it has a copy of the registry."""
        problems = [
            self._follower.snapshot.version < 0 and self._follower.problem,
            self._tls and self._tls.problem,
            not self._server.started and "starting",
            self._confirmer.stalled and f"Kafka has not confirmed a request for {CONFIRM_SECONDS} s",
            self._kafka_problem,
        ]
        problem = next(filter(None, problems), None)
        return {"ok": False, "problem": problem} if problem else {"ok": True}

    async def _serve(
        self, listener: socket.socket, stop: threading.Event, check_follower: Callable[[], None]
    ) -> None:
        async with asyncio.TaskGroup() as tasks:
            confirming = tasks.create_task(self._confirmer.run())
            serving = tasks.create_task(self._server.serve([listener]))
            refresh_at = 0.0
            while not stop.is_set():
                check_follower()
                self._follower.enforced = self._follower.snapshot  # Every request looks at the latest.
                if self._tls and time.monotonic() >= refresh_at:
                    refresh_at = time.monotonic() + CERTIFICATE_CHECK_SECONDS
                    self._tls.refresh()
                await asyncio.sleep(0.25)
            self._server.should_exit = True
            await serving
            confirming.cancel()

    def _watch_kafka(self, stop: threading.Event) -> None:
        """So that the health check shows an outage while no request comes."""
        with Admin(self._settings.kafka, timeout=KAFKA_CHECK_SECONDS) as admin:
            while not stop.is_set():
                try:
                    self._kafka_problem = (
                        disk_problem(self._disk, self._settings.kafka.free_megabytes_min)
                        if admin.topic_ids()
                        else "Kafka's topics are not made yet"
                    )
                except KafkaUnavailable as error:
                    self._kafka_problem = str(error)
                stop.wait(0.5 if self._kafka_problem else KAFKA_CHECK_SECONDS)
