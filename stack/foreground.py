"""`dropless run`: one service in this process, for a container or another supervisor."""

import threading

from core import DroplessError
from core.settings import Settings
from stack.processes import Process
from stack.servers.mosquitto import Mosquitto
from stack.services import Service, configure_logging, stop_on_signals


def run_service(settings: Settings, kind: str, *, index: int, with_mosquitto: bool) -> None:
    configure_logging()
    stop = stop_on_signals()
    service = Service(settings, kind, index)
    if kind != "broker" or not with_mosquitto:
        service.run(stop)
        return

    mosquitto = Mosquitto(settings).start(None)
    process = Process.of(mosquitto.pid)

    def stop_with_mosquitto() -> None:
        mosquitto.wait()
        stop.set()

    threading.Thread(target=stop_with_mosquitto, daemon=True).start()
    try:
        service.run(stop)
    finally:
        died = not process.alive()
        process.stop()
    if died:
        raise DroplessError("Mosquitto has stopped", hint="its last lines above say why")
