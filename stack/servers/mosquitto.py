import subprocess
from typing import BinaryIO

from broker.mosquitto import prepare
from stack.child import Child, Say, program, spawn, unprivileged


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
        arguments = [program("mosquitto", "mosquitto"), *prepare(self.settings)]
        return spawn(arguments, output, cwd=folder, **unprivileged("mosquitto"))
