import logging
import subprocess
import time
from pathlib import Path
from typing import BinaryIO

from broker.mosquitto import prepare
from stack.child import Child, Say, program, spawn, unprivileged
from stack.logs import last_lines

log = logging.getLogger("supervisor")


class Mosquitto(Child):
    name = "mosquitto"

    @property
    def ports(self) -> dict[str, int]:
        mqtt = self.settings.mqtt
        tls = {"mqtt.tls_port": mqtt.tls_port} if self.settings.network.host else {}
        plaintext = {"mqtt.plaintext_port": mqtt.plaintext_port} if mqtt.allow_plaintext else {}
        return {"mqtt.port": mqtt.port} | tls | plaintext

    def install(self, say: Say) -> None:
        program("mosquitto", "mosquitto")

    def start(self, output: BinaryIO | None) -> subprocess.Popen[bytes]:
        folder = self.own_folder("mosquitto")
        self._set_aside_unreadable_store(folder / "mosquitto.db")
        arguments = [program("mosquitto", "mosquitto"), *prepare(self.settings)]
        return spawn(arguments, output, cwd=folder, **unprivileged("mosquitto"))

    def _set_aside_unreadable_store(self, store: Path) -> None:
        """Mosquitto would refuse to start for ever. The bridge reports the session that is lost with it."""
        last_words = "".join(last_lines(self.settings.log_file(self.name), 1))
        if last_words.endswith("Error: Couldn't open database.") and store.exists():
            kept = store.replace(store.with_suffix(f".unreadable-{int(time.time())}"))
            log.error("Mosquitto cannot read its store, so it starts without; the file is now %s", kept)
