"""A throwaway stack, with a fleet on it and a proxy on every link that a reading crosses."""

import json
import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil

from broker.devices import add_devices
from core import DroplessError
from core.postgres import connect
from core.settings import Settings
from simulator.drill.links import KafkaLink, Link, PostgresLink, loop_for_links
from simulator.drill.readings import PUMPS, pumps_mapping
from simulator.drill.sensor import BATCH_SECONDS
from simulator.drill.workers import SensorWorker, ServiceWorker, SupervisorWorker, Worker
from stack.catalog import children
from stack.child import LOOPBACK, Say, program
from stack.control import READY_SECONDS_MAX, wait_ready
from stack.processes import Process
from stack.records import SUPERVISOR, Records
from stack.services import PYTHON, Service
from stack.throwaway import throwaway_stack

SENSORS = ("mqtt-1", "mqtt-2", "mqtt-3", "mqtt-4", "http-1", "http-2")
WRITERS, SPARE_WRITER = ("writer", "writer-2"), "writer-3"
SEE_LOGS = "run it again with --logs FOLDER, and read them"
BATCH_MIN = 12  # So that every batch has a reading in the series that recovery is watched on.
# Mosquitto saves often, so that it has a store to lose, and an old one to come back with.
_SETTINGS = {"writer.processes": len(WRITERS) + 1, "broker.autosave_seconds": 5}


def wait_for(condition: Callable[[], object], patience: float) -> bool:
    deadline = time.monotonic() + patience
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.05)
    return True


class Rig:
    def __init__(self, settings: Settings, cleanup: ExitStack) -> None:
        self.settings, self.records = settings, Records(settings)
        self.epoch_us = time.time_ns() // 1000
        self.mapping_scale = 1
        self.sensors: dict[str, SensorWorker] = {}
        loop = cleanup.enter_context(loop_for_links())
        self._mqtt, self._http = Link(loop, settings.mqtt.port), Link(loop, settings.ingest.port)
        subscriber, producers = Link(loop, settings.mqtt.port), KafkaLink(loop, settings.kafka.port)
        consumers = KafkaLink(loop, settings.kafka.port)
        self.postgres_link = PostgresLink(loop, settings.postgres.port)
        self.links: dict[str, list[Link]] = {
            "devices": [self._mqtt, self._http],
            "mosquitto-bridge": [subscriber],
            "bridge-kafka": [producers],
            "kafka-writer": [consumers],
            "writer-postgres": [self.postgres_link],
        }
        ports = {
            "bridge": {"mqtt": subscriber.port, "kafka": producers.port},
            "ingest": {"kafka": producers.port},
            "writer": {"kafka": consumers.port, "postgres": self.postgres_link.port},
        }
        self.services = {
            name: ServiceWorker(child, ports[child.kind])
            for name, child in children(settings).items()
            if isinstance(child, Service) and child.kind in ports
        }
        self.supervisor = SupervisorWorker(settings, SUPERVISOR)
        cleanup.callback(self._stop)

    def start(self, readings_per_second: float, say: Say) -> None:
        program("prlimit", "util-linux")
        for child in children(self.settings).values():
            child.install(say)
        self.supervisor.start()
        wait_for(lambda: self.records.read(SUPERVISOR).running, READY_SECONDS_MAX)
        wait_ready(self.settings)
        running = [name for name in self.services if name != SPARE_WRITER]
        for name in running:
            self.services[name].start()
        if problem := self.apply_mapping():
            raise DroplessError(f"the drill's mapping was refused: {problem}", hint=SEE_LOGS)
        wait_ready(self.settings, running)
        with connect(self.settings) as connection:
            documents = add_devices(self.settings, connection, SENSORS)
        batch = max(round(readings_per_second * BATCH_SECONDS / len(SENSORS)), BATCH_MIN)
        for name, document in zip(SENSORS, documents, strict=True):
            file = self.settings.folder / f"{name}.json"
            route = {"port": self._mqtt.port, "ingest_url": f"http://{LOOPBACK}:{self._http.port}"}
            file.write_text(json.dumps(document | route | {"transport": name.partition("-")[0]}))
            self.sensors[name] = SensorWorker(self.settings, name, file, batch, self.epoch_us)
            self.sensors[name].start()

    @property
    def recorded(self) -> int:
        return sum(sensor.ledger.recorded for sensor in self.sensors.values())

    def names(self) -> list[str]:
        return [SUPERVISOR, *children(self.settings), *self.sensors]

    def process(self, name: str) -> Process | None:
        worker = self.sensors.get(name) or (self.supervisor if name == SUPERVISOR else None)
        process = worker.process if worker else self.records.read(name).process
        return process if process and process.alive() else None

    def processes(self, name: str) -> Iterator[Process]:
        """PostgreSQL's backends come after their parent, and are looked for only then."""
        if process := self.process(name):
            yield process
            if name == "postgres":
                with suppress(psutil.NoSuchProcess):
                    yield from (Process.of(child.pid) for child in psutil.Process(process.pid).children())

    def apply_mapping(self) -> str | None:
        file = self.settings.folder / "mappings" / f"{PUMPS}.toml"
        file.write_text(pumps_mapping(self.mapping_scale))
        return self.command("mapping", "apply")

    def command(self, *arguments: str) -> str | None:
        """Runs it as a user would. Returns its last words if it failed."""
        done = subprocess.run(
            [*PYTHON, "-m", "dropless", "--dir", str(self.settings.folder), *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        with self.settings.log_file("commands").open("a") as log:
            log.write(f"{time.strftime('%F %T')} dropless {' '.join(arguments)}\n{done.stdout}{done.stderr}")
        return done.stderr.strip().rpartition("\n")[2] or "it failed" if done.returncode else None

    def _stop(self) -> None:
        workers: list[Worker] = [*self.sensors.values(), *self.services.values(), self.supervisor]
        for worker in workers:
            worker.stop(signal.SIGKILL)


@contextmanager
def running_rig(readings_per_second: float, say: Say, keep_logs: Path | None = None) -> Iterator[Rig]:
    with throwaway_stack(_SETTINGS, start=False) as settings, ExitStack() as cleanup:
        if keep_logs:
            keep_logs.mkdir(parents=True, exist_ok=True)
            logs = settings.log_file(SUPERVISOR).parent
            logs.mkdir(mode=0o700, exist_ok=True)
            cleanup.callback(shutil.copytree, logs, keep_logs, dirs_exist_ok=True)
        rig = Rig(settings, cleanup)
        rig.start(readings_per_second, say)
        yield rig
