"""`dropless run`: one service in this process, for a container or another supervisor."""

import subprocess
import threading
from contextlib import suppress

from core import DroplessError
from core.settings import Settings
from stack import logs
from stack.ports import WRITERS_MAX, is_free
from stack.processes import Process
from stack.servers.mosquitto import Mosquitto
from stack.services import Service, configure_logging, stop_on_signals
from stack.status import supervisor_pid


def run_service(settings: Settings, kind: str, *, index: int | None, with_mosquitto: bool) -> None:
    configure_logging()
    stop = stop_on_signals()
    if kind != "writer":
        index = 0
    service = Service(settings, kind, _free_writer_index(settings) if index is None else index)
    if kind == "broker" and with_mosquitto:
        _run_beside_mosquitto(service, stop)
    else:
        service.run(stop)


def _free_writer_index(settings: Settings) -> int:
    first = settings.writer.processes if supervisor_pid(settings) else 0
    for index in range(first, WRITERS_MAX):
        if is_free(settings.writer.metrics_port + index, settings.monitor.metrics_bind):
            return index
    raise DroplessError(
        f"the {WRITERS_MAX} ports from writer.metrics_port on are all taken",
        hint="stop a writer, or run this one on another machine",
    )


def _run_beside_mosquitto(service: Service, stop: threading.Event) -> None:
    settings = service.settings
    # To a file, since the broker service learns from that log who is connected.
    with logs.open_log(settings, "mosquitto") as output:
        mosquitto = Mosquitto(settings).start(output)
    process = Process.of(mosquitto.pid)
    threading.Thread(target=_attend, args=(settings, mosquitto, stop), daemon=True).start()
    try:
        service.run(stop)
    finally:
        died = not process.alive()
        process.stop()
    if died:
        log = settings.log_file("mosquitto")
        raise DroplessError(f"Mosquitto has stopped ({''.join(logs.last_lines(log, 1))})", hint=f"see {log}")


def _attend(settings: Settings, mosquitto: subprocess.Popen[bytes], stop: threading.Event) -> None:
    while mosquitto.poll() is None and not stop.wait(1):
        with suppress(OSError):  # A full disk is no reason to stop the broker.
            logs.rotate(settings)
    stop.set()
