"""The processes that the drill runs itself, as systemd would: started again whenever they end."""

import os
import signal
import subprocess
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from core.settings import Settings
from simulator.drill.ledger import Ledger
from stack.child import spawn
from stack.logs import open_log
from stack.processes import Process
from stack.records import Record, Records
from stack.services import PYTHON, Service
from stack.supervisor import supervisor_command

RESTART_SECONDS = 0.1


class Worker(ABC):
    def __init__(self, settings: Settings, name: str) -> None:
        self.settings, self.name = settings, name
        self.process: Process | None = None
        self._wanted = threading.Event()
        self._thread: threading.Thread | None = None

    @abstractmethod
    def _run_once(self, log: BinaryIO) -> None:
        """Sets `process`, and returns when it has ended."""

    def start(self) -> None:
        self._wanted.set()
        self._thread = threading.Thread(target=self._keep, name=self.name, daemon=True)
        self._thread.start()

    def stop(self, number: signal.Signals = signal.SIGTERM) -> None:
        self._wanted.clear()
        while self._thread and self._thread.is_alive():
            if self.process:
                self.process.stop(number)
            self._thread.join(0.05)

    def _keep(self) -> None:
        while self._wanted.is_set():
            with open_log(self.settings, self.name) as log:
                self._run_once(log)
            time.sleep(RESTART_SECONDS)


class SupervisorWorker(Worker):
    def _run_once(self, log: BinaryIO) -> None:
        started = spawn(supervisor_command(self.settings), log, cwd=self.settings.folder)
        self.process = Process.of(started.pid)
        started.wait()


class ServiceWorker(Worker):
    """`dropless run`, with ports that lead through the drill's links. The supervisor leaves it alone."""

    def __init__(self, service: Service, ports: Mapping[str, int]) -> None:
        super().__init__(service.settings, service.name)
        self.service = service
        self._ports = {f"DROPLESS_{server.upper()}_PORT": str(port) for server, port in ports.items()}
        Records(self.settings).hold(self.name)

    def _run_once(self, log: BinaryIO) -> None:
        index = ["--index", str(self.service.index)] if self.service.kind == "writer" else []
        command = ["-m", "dropless", "run", self.service.kind, *index, "--dir", str(self.settings.folder)]
        started = spawn([*PYTHON, *command], log, cwd=self.settings.folder, env=os.environ | self._ports)
        self.process = Process.of(started.pid)
        # By this record the supervisor stops it, if the drill itself is killed.
        Records(self.settings).write(self.name, Record(self.process, ready=True))
        started.wait()


class SensorWorker(Worker):
    def __init__(self, settings: Settings, name: str, device_file: Path, batch: int, epoch_us: int) -> None:
        super().__init__(settings, name)
        self.ledger = Ledger()
        self.calling = threading.Event()
        """Set while the sensor is inside `record_many`."""
        self._device_file, self._options = device_file, [str(batch), str(epoch_us)]
        self._started: subprocess.Popen[bytes] | None = None

    def set_clock_error(self, seconds: float) -> None:
        if self._started and self._started.stdin:
            with suppress(OSError, ValueError):  # It has just been killed.
                self._started.stdin.write(b"%d\n" % (seconds * 1e6))

    def finish(self) -> None:
        """It stops recording, and ends once every reading has its receipt."""
        self._wanted.clear()
        while self._thread and self._thread.is_alive():
            if self._started and self._started.stdin:
                self._started.stdin.close()
            self._thread.join(0.05)

    def _run_once(self, log: BinaryIO) -> None:
        arguments = [str(self._device_file), str(self.ledger.next_serial), *self._options]
        with subprocess.Popen(
            [*PYTHON, "-m", "simulator.drill.sensor", *arguments],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            process_group=0,  # Out of Ctrl-C's reach. If the drill dies while it is frozen, it gets SIGHUP.
        ) as self._started:
            self.process = Process.of(self._started.pid)
            for line in self._started.stdout or ():
                if line.endswith(b"\n"):  # Else it was killed in mid-line, before the call or after it.
                    self.ledger.note(line.decode(), time.monotonic())
                if line.startswith(b"begin"):
                    self.calling.set()
                else:
                    self.calling.clear()
        self.calling.clear()
