"""The files in run/, through which the supervisor and the commands tell each other what runs."""

import os
import signal
from pathlib import Path

import msgspec

from core.settings import Settings
from stack.processes import Process

SUPERVISOR = "supervisor"
OWNER = "owner"  # The process that a throwaway stack must not outlive.


class Record(msgspec.Struct, frozen=True):
    process: Process | None = None
    stop_signal: signal.Signals = signal.SIGTERM
    ready: bool = False
    problem: str | None = None
    """Why it cannot start, or keeps exiting."""
    version: int = 1

    @property
    def running(self) -> Process | None:
        return self.process if self.process and self.process.alive() else None

    def stop(self) -> None:
        if self.process:
            self.process.stop(self.stop_signal)


class Records:
    def __init__(self, settings: Settings) -> None:
        self.folder = settings.folder / "run"

    def names(self) -> list[str]:
        """Every service that was started here, whether or not today's settings still have it."""
        return sorted({path.stem for path in self.folder.glob("*.json")} - {SUPERVISOR, OWNER})

    def read(self, name: str) -> Record:
        try:
            return msgspec.json.decode((self.folder / f"{name}.json").read_bytes(), type=Record)
        except (FileNotFoundError, msgspec.DecodeError):  # A power cut can leave it empty.
            return Record()

    def write(self, name: str, record: Record) -> None:
        temporary = self.path(f"{name}.{os.getpid()}")
        temporary.write_bytes(msgspec.json.encode(record))
        temporary.replace(self.folder / f"{name}.json")

    def forget(self, name: str) -> None:
        (self.folder / f"{name}.json").unlink(missing_ok=True)

    def held(self, name: str) -> bool:
        return (self.folder / f"{name}.held").exists()

    def hold(self, name: str) -> None:
        self.path(f"{name}.held").touch()

    def release(self, name: str = "*") -> None:
        for marker in self.folder.glob(f"{name}.held"):
            marker.unlink(missing_ok=True)

    def path(self, file: str) -> Path:
        self.folder.mkdir(mode=0o700, exist_ok=True)
        return self.folder / file
