import resource
import subprocess
from typing import BinaryIO

from stack.child import Child, Say, program, spawn, unprivileged

OPEN_FILES_MAX = 262_144  # One per device. Mosquitto never raises its own limit, which is usually 1,024.


class Mosquitto(Child):
    name = "mosquitto"

    @property
    def ports(self) -> dict[str, int]:
        return {"mqtt.port": self.settings.mqtt.port}

    def install(self, say: Say) -> None:
        program("mosquitto", "mosquitto")

    def start(self, output: BinaryIO | None) -> subprocess.Popen[bytes]:
        from broker.mosquitto import prepare

        folder = self.own_folder("mosquitto")
        _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, OPEN_FILES_MAX), hard))
        arguments = prepare(self.settings)
        if arguments[0].startswith("-"):
            arguments = [program("mosquitto", "mosquitto"), *arguments]
        return spawn(arguments, output, cwd=folder, **unprivileged("mosquitto"))
