"""Keeps one child running."""

import logging
import os
import signal
import subprocess
import threading
import time
from contextlib import suppress

import psycopg
from msgspec.structs import replace

from core import DroplessError
from core.settings import Settings, load_settings
from stack.catalog import children
from stack.child import Child
from stack.logs import last_lines, open_log
from stack.processes import Process
from stack.records import Record, Records

POLL_SECONDS = 0.1
STEADY_SECONDS = 10  # An exit sooner than this after starting counts as a failure.
FAILURES_BEFORE_REPORT = 2
BACKOFF_SECONDS_MAX = 3  # Readings must flow again within 10 s of a fault's end, and Kafka is slow to start.

log = logging.getLogger("supervisor")


class Keeper(threading.Thread):
    """A hold is the business of whoever places it: they stop the process, and this starts no other."""

    def __init__(self, child: Child, stop: threading.Event, *, after: threading.Event | None) -> None:
        super().__init__(name=child.name, daemon=True)
        self._child, self._stopping, self._after = child, stop, after
        self._records = Records(child.settings)
        self._problem: str | None = None
        self._failures = 0

    def run(self) -> None:
        while not self._stopping.is_set():
            try:
                self._turn()
            except (DroplessError, OSError, psycopg.Error) as error:  # Such as a full disk, which may pass.
                self._fail(str(error).partition("\n")[0], report=True)
            except Exception as error:  # A bug in one start must not leave the child unattended for good.
                log.exception("%s could not be started", self.name)
                self._fail(repr(error), report=True)

    def _turn(self) -> None:
        if (record := self._records.read(self.name)).running:
            log.info("adopted %s", self.name)
            self._watch(record, None)
        elif self._records.held(self.name) or (self._after and not self._after.is_set()):
            self._failures, self._problem = 0, None
            self._stopping.wait(POLL_SECONDS)
        else:
            self._start()

    def _start(self) -> None:
        self._child = children(_current(self._child.settings)).get(self.name, self._child)
        with open_log(self._child.settings, self.name) as output:
            started = self._child.start(output)
        record = Record(Process.of(started.pid), self._child.stop_signal, problem=self._problem)
        try:
            self._records.write(self.name, record)
        except OSError:
            record.stop()  # Nobody could find it again.
            raise
        log.info("started %s as process %d", self.name, started.pid)
        self._watch(record, started)

    def _watch(self, record: Record, started: subprocess.Popen[bytes] | None) -> None:
        began = time.monotonic()
        while not record.ready and record.running:
            if self._unwanted():  # Also covers a hold placed before this process's record was written.
                record.stop()
            elif self._child.problem() is None:
                self._on_ready()
                self._problem = None
                record = replace(record, ready=True, problem=None)
                with suppress(OSError):
                    self._records.write(self.name, record)
            else:
                time.sleep(POLL_SECONDS)
        code = _exit_code(record, started)
        if self._unwanted():
            return
        ending = "ended" if code is None else f"got signal {-code}" if code < 0 else f"exited with {code}"
        killed_at_work = record.ready and code in (None, 0, -signal.SIGKILL, -signal.SIGTERM)
        if killed_at_work or time.monotonic() - began > STEADY_SECONDS:
            self._failures = 0
            log.warning("%s %s", self.name, ending)
        else:
            lines = last_lines(self._child.settings.log_file(self.name), 30)
            said = next((line for line in reversed(lines) if line[:1].strip()), "")
            self._fail(f"it {ending}: {said}", report=code != -signal.SIGKILL)

    def _on_ready(self) -> None:
        if (
            self.name == "bridge"
            and (mosquitto := self._records.read("mosquitto")).ready
            and mosquitto.process
        ):
            # Until the bridge's subscription is on disk, a Mosquitto that crashed would come back without it.
            mosquitto.process.send(signal.SIGUSR1)

    def _fail(self, problem: str, *, report: bool) -> None:
        self._failures += 1
        log.error("%s: %s", self.name, problem)
        if report and self._failures >= FAILURES_BEFORE_REPORT:
            self._problem = problem
            with suppress(OSError):
                self._records.write(self.name, Record(problem=problem))
        deadline = time.monotonic() + min(POLL_SECONDS * 2 ** min(self._failures, 10), BACKOFF_SECONDS_MAX)
        while time.monotonic() < deadline and not self._unwanted():
            time.sleep(POLL_SECONDS)

    def _unwanted(self) -> bool:
        return self._stopping.is_set() or self._records.held(self.name)


def _current(settings: Settings) -> Settings:
    """A server that dies while someone is half-way through editing dropless.toml must still come back."""
    try:
        return load_settings(settings.folder)
    except DroplessError as error:
        log.warning("keeping the last good settings: %s", error)
        return settings


def _exit_code(record: Record, started: subprocess.Popen[bytes] | None) -> int | None:
    """Waits for it. Only a process's parent learns how it ended."""
    if started:
        return started.wait()
    while record.running:
        time.sleep(2 * POLL_SECONDS)
    if record.process:
        with suppress(ChildProcessError):  # It is our own child if we took a new release's place by exec.
            os.waitpid(record.process.pid, os.WNOHANG)
    return None
