"""The read API's process."""

import logging
import socket
import threading
from functools import partial

import psycopg
import uvicorn
from prometheus_client import CollectorRegistry
from psycopg_pool import ConnectionPool

from core import DroplessError
from core.postgres import Connection, connect, conninfo
from core.settings import Settings
from read_api.database import restrain
from read_api.http.app import build_app

log = logging.getLogger(__name__)

TURN_SECONDS_MAX = 5  # A request waits this long for a connection, and is then told to try again.
STUCK_CLIENT_SECONDS_MAX = 30  # A client that takes no bytes for this long is cut off, and its answer freed.
CHECK_SECONDS, RETRY_SECONDS = 5, 0.5


class Api:
    def __init__(self, settings: Settings, registry: CollectorRegistry) -> None:
        self._settings = settings
        self._problem: str | None = "starting"
        self._pool: ConnectionPool[Connection] = ConnectionPool(
            conninfo(settings, "api"),
            kwargs={"autocommit": True, "application_name": "dropless api"},
            configure=partial(restrain, query_seconds=settings.api.query_seconds),
            check=self._check,
            min_size=0,
            max_size=settings.api.connections,
            timeout=TURN_SECONDS_MAX,
            reconnect_timeout=2,  # The next request tries again, sooner than a long backoff would.
            open=False,
        )
        config = uvicorn.Config(
            build_app(settings, self._pool.connection, registry),
            lifespan="off",
            ws="none",
            log_config=None,
            log_level="warning",
            access_log=False,
            server_header=False,
            timeout_graceful_shutdown=1,
        )
        self._server = uvicorn.Server(config)

    def health(self) -> dict[str, object]:
        return {"ok": True} if self._problem is None else {"ok": False, "problem": self._problem}

    def run(self, stop: threading.Event) -> None:
        with self._listen() as listener:
            self._pool.open()
            # Off the main thread, uvicorn leaves the process's signals alone.
            serving = threading.Thread(target=self._server.run, args=([listener],), name="http", daemon=True)
            serving.start()
            log.info("listening on %s", self._settings.api.url)
            try:
                while not stop.is_set():
                    self._watch_database(stop, serving)
                    stop.wait(RETRY_SECONDS)
            finally:
                self._server.should_exit = True
                serving.join(timeout=3)
                self._pool.close(timeout=1)

    def _check(self, connection: Connection) -> None:
        try:
            ConnectionPool.check_connection(connection)
        except psycopg.OperationalError:
            self._pool.check()  # A restart broke them all, and the pool would pause longer after each.
            raise

    def _watch_database(self, stop: threading.Event, serving: threading.Thread) -> None:
        """On its own connection, so that busy readers do not look like an outage."""
        try:
            with connect(self._settings, "api") as connection:
                while serving.is_alive():
                    connection.execute("SELECT FROM api.keys LIMIT 1")
                    self._problem = None
                    if stop.wait(CHECK_SECONDS):
                        return
                raise RuntimeError("the HTTP server has stopped")
        except psycopg.Error as error:
            problem = "PostgreSQL: " + str(error).partition("\n")[0]
            if problem != self._problem:
                log.warning("waiting for %s", problem)
            self._problem = problem

    def _listen(self) -> socket.socket:
        api = self._settings.api
        family = socket.AF_INET6 if ":" in api.bind else socket.AF_INET
        try:
            listener = socket.create_server((api.bind, api.port), family=family)
        except OSError as error:
            raise DroplessError(
                f"the read API cannot listen on {api.bind}:{api.port}: {error.strerror}",
                hint="stop what holds the port, or change api.port in dropless.toml",
            ) from None
        if hasattr(socket, "TCP_USER_TIMEOUT"):
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, STUCK_CLIENT_SECONDS_MAX * 1000)
        return listener
