"""Keeps a broker's or an HTTP ingest's copy of the registry current, and tells PostgreSQL what it saw."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime

import msgspec
import psycopg

from core.postgres import Connection, connect
from core.registry.changes import SQL, put_back, revoke_replaced_logins
from core.registry.snapshot import FollowerKind, Login, Snapshot, load_saved, save, saved_file
from core.settings import Settings

log = logging.getLogger(__name__)

POLL_SECONDS = 2  # Notifications are the quick way. This also shows that the follower is alive.
LIVE_WAIT_SECONDS = 30  # Mosquitto needs seconds to reload under tens of thousands of connections.
SILENT_WAIT_SECONDS = 3  # Long enough for a follower to reconnect after PostgreSQL's outage.
FIRST_READ_SECONDS = 5
SETTLE_SECONDS_PER_LOGIN = 0.003  # Rotations end in batches, since each reload pauses the whole fleet.
DETAIL_CHARS_MAX = 300

Chores = Callable[[Connection, bool], None]
"""Called several times a second, and told whether the database may have changed."""


class Follower:
    """It has a thread of its own, so that a silent PostgreSQL holds up nothing else."""

    def __init__(self, settings: Settings, kind: FollowerKind, name: str) -> None:
        self._settings = settings
        self._kind, self._name = kind, name
        self._file = saved_file(settings, kind)
        self._lock = threading.Lock()
        self._events: dict[tuple[str, str], tuple[str, datetime]] = {}
        self._used: set[str] = set()
        self._settle_at = 0.0
        self._save_problem: str | None = None
        self._adopt(load_saved(self._file))
        self.enforced: Snapshot | None = None
        """The owner sets this to `snapshot`, once that is in force."""
        self.changed = threading.Event()
        self._tried = threading.Event()
        self.problem: str | None = "the registry has not been read yet"

    def _adopt(self, snapshot: Snapshot) -> None:
        self.logins: dict[str, Login] = snapshot.live_logins()
        self._logins_held = Counter(login.device for login in self.logins.values())
        self.snapshot = snapshot

    def note_use(self, username: str) -> None:
        """A login was accepted, which may complete a rotation."""
        login = self.logins.get(username)
        if login and login.replaces and self._logins_held[login.device] > 1:
            with self._lock:
                self._used.add(username)

    def note_event(self, device: str, kind: str, detail: str, at: datetime) -> None:
        """Only the latest of each kind is kept, so give registered devices and fixed kinds."""
        with self._lock:
            self._events[device, kind] = (detail[:DETAIL_CHARS_MAX].replace("\0", " "), at)

    @contextmanager
    def running(self, stop: threading.Event, chores: Chores | None = None) -> Iterator[Callable[[], None]]:
        """Follow until `stop`. Gives a function that raises if the following has crashed."""
        thread = threading.Thread(target=self._run, args=[stop, chores], name="registry", daemon=True)

        def check() -> None:
            if not (thread.is_alive() or stop.is_set()):
                raise RuntimeError("the registry's follower has crashed")

        thread.start()
        self._tried.wait(FIRST_READ_SECONDS)  # The saved copy may lack a revocation.
        yield check
        thread.join(1)

    def _run(self, stop: threading.Event, chores: Chores | None) -> None:
        while not stop.is_set():
            try:
                with connect(self._settings) as connection:
                    self._follow(connection, stop, chores)
            except psycopg.Error as error:
                problem = f"cannot follow the registry: {str(error).splitlines()[0]}"
                if problem != self.problem:
                    log.warning("%s; the saved copy stays in force", problem)
                self.problem = problem
                self._tried.set()
                stop.wait(0.5)

    def _follow(self, connection: Connection, stop: threading.Event, chores: Chores | None) -> None:
        connection.execute("SET synchronous_commit = off; LISTEN dropless_registry")
        connection.execute(SQL["forget_followers"], [None, None])
        self._read(connection)
        reported, poll_at, settled = None, 0.0, set[str]()
        while not stop.is_set():
            enforced = self.enforced
            due = enforced is not reported or time.monotonic() >= poll_at
            if due:
                # An older snapshot's number may be the higher one, if the database went back.
                version = self.snapshot.version if enforced is self.snapshot else -1
                if enforced and enforced.version < self.snapshot.version:
                    version = enforced.version
                [(latest,)] = connection.execute(SQL["report"], [self._kind, self._name, version])
                reported, poll_at = enforced, time.monotonic() + POLL_SECONDS
                if latest != self.snapshot.version:
                    self._read(connection)
                elif self._save_problem:
                    self._save(self.snapshot)
                self.problem = self._save_problem
                self._tried.set()
            self._write_notes(connection, settled)
            if chores:
                chores(connection, due)
            wait = 0.25 if reported is self.snapshot else 0.02
            if list(connection.notifies(timeout=wait, stop_after=1)):
                poll_at = 0
        if self._kind == "ingest":  # It admits nobody once stopped. A broker's Mosquitto still does.
            connection.execute(SQL["forget_followers"], [self._kind, self._name])

    def _read(self, connection: Connection) -> None:
        current = _read_snapshot(connection)
        if (missing := self.snapshot.beyond(current)) != Snapshot():
            log.warning(
                "the database is behind the saved registry: putting back %d logins", len(missing.logins)
            )
            put_back(connection, missing)
            current = _read_snapshot(connection)
        if current != self.snapshot:
            self._save(current)
            self._adopt(current)
            self.changed.set()

    def _save(self, snapshot: Snapshot) -> None:
        """A full disk must not keep a revoked device in, so a failure is only reported, and tried again."""
        try:
            save(snapshot, self._file)
            self._save_problem = None
        except OSError as error:
            self._save_problem = f"cannot save {self._file}: {error.strerror}"

    def _write_notes(self, connection: Connection, settled: set[str]) -> None:
        with self._lock:
            used, events = self._used - settled, dict(self._events)
        if used and time.monotonic() >= self._settle_at:
            revoke_replaced_logins(connection, used)
            settled |= used
            self._settle_at = time.monotonic() + len(self.logins) * SETTLE_SECONDS_PER_LOGIN
        if events:
            rows = [key + value for key, value in events.items()]
            columns = map(list, zip(*rows, strict=True))
            connection.execute(SQL["record_events"], [f"{self._kind} {self._name}", *columns])
            with self._lock:
                self._events = dict(self._events.items() - events.items())


def _read_snapshot(connection: Connection) -> Snapshot:
    [(text,)] = connection.execute(SQL["snapshot"])
    return msgspec.json.decode(text, type=Snapshot)


def wait_for_followers(connection: Connection) -> list[str]:
    """Wait until the registry as it stands is in force everywhere. Returns the followers where it is not."""
    [(version,)] = connection.execute(SQL["version"])
    began = time.monotonic()
    while True:
        followers = connection.execute(SQL["followers"]).fetchall()
        behind = {
            f"{kind} {name}": live
            for kind, name, enforced, live in followers
            if enforced < version and (live or kind == "broker")
        }
        if not any(kind == "broker" for kind, *_ in followers):
            behind["the broker"] = False
        patience = LIVE_WAIT_SECONDS if any(behind.values()) else SILENT_WAIT_SECONDS
        if not behind or time.monotonic() - began > patience:
            return list(behind)
        time.sleep(0.02)
