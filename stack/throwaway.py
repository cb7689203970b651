"""A stack for the length of a `with` block: for the demo, drills, benchmarks and tests."""

import os
import signal
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from core import DroplessError
from core.settings import Settings
from stack.child import Say
from stack.control import down, up, wait_ready
from stack.folder import init_folder
from stack.processes import Process
from stack.records import OWNER, SUPERVISOR, Record, Records


@contextmanager
def throwaway_stack(
    overrides: Mapping[str, object] | None = None, *, say: Say = lambda _: None, start: bool = True
) -> Iterator[Settings]:
    """Ready, on free ports, in a temporary folder. `overrides` has keys such as "writer.processes"."""
    with tempfile.TemporaryDirectory(prefix="dropless-") as folder:
        quiet = {"prometheus.enabled": False, "grafana.enabled": False}
        settings = init_folder(Path(folder), quiet | dict(overrides or {}), free_ports=True)
        with disposable(settings):
            if start:
                up(settings, say)
            yield settings


@contextmanager
def disposable(settings: Settings) -> Iterator[None]:
    """Leaves nothing running after the block, nor after this process's own SIGKILL."""
    records = Records(settings)
    records.write(OWNER, Record(Process.of(os.getpid())))
    try:
        yield
    finally:
        for name in records.names():
            records.hold(name)
        for name in set(records.names()) - {"postgres"}:  # Killed, it would leave shared memory behind.
            if process := records.read(name).running:
                process.send(signal.SIGKILL)
        down(settings)
        records.forget(OWNER)


def kill(settings: Settings, name: str, *, wait: bool = True) -> int:
    """SIGKILL a service and return its pid. With `wait`, only once its successor is ready."""
    process = Records(settings).read(name).running
    if process is None:
        raise DroplessError(f"{name} is not running", hint="see: dropless status")
    process.send(signal.SIGKILL)
    while process.alive():
        time.sleep(0.01)
    if wait and name != SUPERVISOR:
        wait_ready(settings, [name])
    return process.pid
