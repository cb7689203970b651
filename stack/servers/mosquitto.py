import logging
import signal
import subprocess
import time
from pathlib import Path
from typing import BinaryIO

from broker.mosquitto import prepare
from broker.sessions import STORE_FILE
from core.settings.files import write_private
from stack.child import Child, Say, program, spawn, unprivileged

log = logging.getLogger("supervisor")

_TRIAL_FILE = "trial.conf"
# It loads the store, and ends without saving when it cannot open this listener.
_TRIAL = f"persistence true\npersistence_file {STORE_FILE}\nlistener 0 no-such-folder/socket\n"
_CRASHES = (signal.SIGABRT, signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL)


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
        folder, mosquitto = self.own_folder("mosquitto"), program("mosquitto", "mosquitto")
        arguments, store = prepare(self.settings), folder / STORE_FILE
        if store.exists() and not can_load_store(mosquitto, folder):
            # It would never start again. The bridge reports the session that is lost with the store.
            kept = store.replace(store.with_suffix(f".unreadable-{int(time.time())}"))
            log.error("Mosquitto cannot read its store, so it starts without; the file is now %s", kept)
        return spawn([mosquitto, *arguments], output, cwd=folder, **unprivileged("mosquitto"))


def can_load_store(mosquitto: str, folder: Path) -> bool:
    """By trying it, since a damaged store can also crash Mosquitto, without a word in its log."""
    write_private(folder / _TRIAL_FILE, _TRIAL)
    trial = subprocess.run(
        [mosquitto, "-c", _TRIAL_FILE], cwd=folder, capture_output=True, **unprivileged("mosquitto")
    )
    return -trial.returncode not in _CRASHES and b"Couldn't open database" not in trial.stderr
