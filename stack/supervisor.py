"""The process that runs a stack. Its children outlive its own SIGKILL, and the next one adopts them."""

import fcntl
import logging
import os
import signal
import threading
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import psycopg

from core import DroplessError
from core.settings import Settings
from stack import logs
from stack.catalog import SERVERS, children
from stack.database import prepare_database
from stack.keeper import POLL_SECONDS, Keeper
from stack.processes import Process
from stack.records import OWNER, SUPERVISOR, Record, Records
from stack.services import PYTHON, configure_logging, stop_on_signals

RELOAD_SIGNAL = signal.SIGUSR2
# The bridge needs no database, so it takes devices' messages while a long recovery or migration runs.
WITHOUT_DATABASE = (*SERVERS, "bridge", "prometheus", "grafana")
DATABASE_WAIT_SECONDS_MAX = 15  # Then the rest start anyway, and wait it out like any outage.

log = logging.getLogger("supervisor")


class Supervisor:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._records = Records(settings)
        self._record = Record(Process.of(os.getpid()))
        self._database_settled = threading.Event()
        self._database_refused = False
        self._reload = False
        self.stop = stop_on_signals()
        signal.signal(RELOAD_SIGNAL, self._ask_reload)
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # Unless under nohup.
            signal.signal(signal.SIGHUP, signal.getsignal(signal.SIGTERM))

    def run(self) -> None:
        with self._alone():
            self._records.write(SUPERVISOR, self._record)
            wanted = children(self._settings)
            stop_children(self._records, set(self._records.names()) - wanted.keys())
            keepers = [
                Keeper(child, self.stop, after=None if name in WITHOUT_DATABASE else self._database_settled)
                for name, child in wanted.items()
            ]
            threading.Thread(target=self._prepare_database, daemon=True).start()
            for keeper in keepers:
                keeper.start()
            try:
                self._idle()
            finally:
                self.stop.set()
                log.info("stopping")
                stop_children(self._records, wanted)
                for keeper in keepers:
                    keeper.join()
                stop_children(self._records, wanted)
                self._records.release()

    @contextmanager
    def _alone(self) -> Iterator[None]:
        with self._records.path("supervisor.lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise DroplessError("the stack is already running", hint="see: dropless status") from None
            yield

    def _prepare_database(self) -> None:
        while not self.stop.wait(POLL_SECONDS):
            postgres = self._records.read("postgres")
            if not (self._settings.postgres.url or (postgres.ready and postgres.running)):
                continue
            try:
                prepare_database(self._settings)
            except (DroplessError, psycopg.Error) as error:
                self._database_refused = isinstance(error, DroplessError)  # Such as for being newer.
                self._report(error)
                self.stop.wait(1)
            else:
                self._records.write(SUPERVISOR, Record(self._record.process, ready=True))
                self._database_settled.set()
                return

    def _report(self, error: Exception) -> None:
        problem = str(error).partition("\n")[0]
        if problem != self._record.problem:
            log.error("database: %s", problem)
            self._record = Record(self._record.process, problem=problem)
            self._records.write(SUPERVISOR, self._record)

    def _idle(self) -> None:
        deadline = time.monotonic() + DATABASE_WAIT_SECONDS_MAX
        while not self.stop.wait(1):
            if time.monotonic() > deadline and not self._database_refused:
                self._database_settled.set()
            if self._reload:
                log.info("reloading")
                os.execv(PYTHON[0], supervisor_command(self._settings))
            if (owner := self._records.read(OWNER)).process and not owner.running:
                return
            with suppress(OSError):  # A full disk is no reason to stop the stack.
                logs.rotate(self._settings)

    def _ask_reload(self, *_: object) -> None:
        self._reload = True


def supervisor_command(settings: Settings) -> list[str]:
    return [*PYTHON, "-m", "stack", str(settings.folder)]


def stop_children(records: Records, names: Iterable[str]) -> None:
    """Ours first, so that they finish their work against live servers."""
    chosen = set(names)
    for group in (chosen.difference(SERVERS), chosen.intersection(SERVERS)):
        with ThreadPoolExecutor(len(group) + 1) as threads:
            list(threads.map(lambda name: records.read(name).stop(), group))


def log_to_file(settings: Settings) -> None:
    logs.open_log(settings, SUPERVISOR).close()
    configure_logging(settings.log_file(SUPERVISOR))
