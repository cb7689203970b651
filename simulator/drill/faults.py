"""The faults. Each returns once it has ended, and says whether it found anything to strike."""

import signal
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from random import Random

from core import DroplessError
from simulator.drill.disks import fill_disk
from simulator.drill.links import State
from simulator.drill.readings import PUMPS
from simulator.drill.rig import SEE_LOGS, SENSORS, SPARE_WRITER, WRITERS, Rig, wait_for

TARGET_SECONDS_MAX = 10  # For a target that another fault has just taken away.
REPLAY_SECONDS_MAX = 180
EVICTION_SECONDS = 8  # Kafka gives a silent writer's partitions away after 6.
YEAR_SECONDS = 365 * 86_400

PROCESSES = {"sensor": SENSORS, "writer": WRITERS} | {
    name: (name,)
    for name in (
        "mosquitto",
        "broker",
        "bridge",
        "ingest",
        "kafka",
        "postgres",
        "api",
        "monitor",
        "supervisor",
    )
}
LINKS = ("devices", "mosquitto-bridge", "bridge-kafka", "kafka-writer", "writer-postgres")


@dataclass(frozen=True)
class Fault:
    name: str
    target: str
    """Two faults with one target never overlap, since the end of one would undo the other."""
    strike: Callable[[Rig, Random], bool]
    blocks: bool = True
    """Whether it can hold readings up. If so, no fault beside it is expected to recover before it ends."""


def _seconds(random: Random) -> float:
    return random.uniform(0.5, 4)


def _kill(names: tuple[str, ...], rig: Rig, random: Random) -> bool:
    name, aim = random.choice(names), random.uniform(0, 0.01)
    wait_for(lambda: rig.process(name), TARGET_SECONDS_MAX)
    if name in rig.sensors:  # Around its commit, where a kill matters most.
        rig.sensors[name].calling.wait(1)
        time.sleep(aim)
    if process := rig.process(name):
        process.send(signal.SIGKILL)
    return process is not None


def _kill_everything(rig: Rig, random: Random) -> bool:
    for process in [process for name in rig.names() for process in rig.processes(name)]:
        process.send(signal.SIGKILL)
    return True


def _freeze(names: tuple[str, ...], rig: Rig, random: Random, at_least: float = 0) -> bool:
    name, frozen = random.choice(names), []
    wait_for(lambda: rig.process(name), TARGET_SECONDS_MAX)
    try:
        for process in rig.processes(name):
            process.send(signal.SIGSTOP)
            frozen.append(process)
        # If another fault kills it, this one is over too.
        killed = wait_for(lambda: not (frozen and frozen[0].alive()), at_least + _seconds(random))
    finally:
        for process in frozen:
            process.send(signal.SIGCONT)
    return not killed


def _spoil_link(name: str, state: State, rig: Rig, random: Random) -> bool:
    seconds, forgotten = _seconds(random), random.random() < 0.5
    for link in rig.links[name]:
        link.state = state
        if state == "cut":
            link.reset()
    time.sleep(seconds)
    for link in rig.links[name]:
        if state == "silent" and forgotten:  # As by a NAT router: what was sent meanwhile never arrives.
            link.reset()
            time.sleep(0.05)
        link.state = "up"
    return True


def _lose_commit_reply(rig: Rig, random: Random) -> bool:
    return rig.postgres_link.lose_commit_reply(TARGET_SECONDS_MAX)


def _spoil_store(spoil: Callable[[bytes, Random], bytes] | None, rig: Rig, random: Random) -> bool:
    store = rig.settings.data_folder("mosquitto") / "mosquitto.db"
    if not wait_for(lambda: store.exists() and rig.records.read("mosquitto").running, TARGET_SECONDS_MAX):
        return False
    rig.records.hold("mosquitto")
    try:
        if process := rig.process("mosquitto"):
            process.stop(signal.SIGKILL)
        if not store.exists():
            return False
        if spoil:
            store.write_bytes(spoil(store.read_bytes(), random))
        else:
            store.unlink()
    finally:
        rig.records.release("mosquitto")
    return True


def _torn(content: bytes, random: Random) -> bytes:
    kept = int(len(content) * random.random())
    rest = len(content) - kept
    return content[:kept] + random.choice([b"", bytes(rest), Random(random.random()).randbytes(rest)])


def _writer_joins(rig: Rig, random: Random) -> bool:
    spare = rig.services[SPARE_WRITER]
    spare.start()
    joined = wait_for(lambda: spare.service.problem() is None, TARGET_SECONDS_MAX)
    time.sleep(_seconds(random))
    spare.stop()
    return joined


def _writer_leaves(rig: Rig, random: Random) -> bool:
    writer = rig.services[random.choice(WRITERS)]
    writer.stop()
    time.sleep(random.uniform(1, EVICTION_SECONDS + 1))
    writer.start()
    return True


def _fill_outbox_disk(rig: Rig, random: Random) -> bool:
    sensor = rig.sensors[random.choice(SENSORS)]
    before = len(sensor.ledger.batches)
    fill_disk(rig, sensor.name, random.randrange(30_000), 1 + _seconds(random))
    return any(batch.fate == "refused" for batch in sensor.ledger.batches[before:])


def _fill_kafka_disk(rig: Rig, random: Random) -> bool:
    """The log that was last written to has room for a part of one more batch."""
    logs = rig.settings.data_folder("kafka").glob(f"log/{rig.settings.kafka.telemetry_topic}-*/*.log")
    active, kafka = max((log.stat() for log in logs), key=lambda log: log.st_mtime), rig.process("kafka")
    fill_disk(rig, "kafka", active.st_size + 100, 1 + _seconds(random))
    return kafka is not None and not kafka.alive()  # It halts at the first write that fails.


def _fill_postgres_disk(rig: Rig, random: Random) -> bool:
    return fill_disk(rig, "postgres", 0, 1 + _seconds(random))


def _jump_clock(rig: Rig, random: Random) -> bool:
    sensor = rig.sensors[random.choice(SENSORS)]
    sensor.set_clock_error(random.choice([-3600, 3600, YEAR_SECONDS, -YEAR_SECONDS, 1000 - time.time()]))
    time.sleep(_seconds(random))
    sensor.set_clock_error(0)
    return True


def _change_mapping(rig: Rig, random: Random) -> bool:
    """A command that another fault interrupts is run again, as its user would."""
    rig.mapping_scale += 1
    deadline = time.monotonic() + REPLAY_SECONDS_MAX
    while problem := rig.apply_mapping() or rig.command("replay", PUMPS):
        if time.monotonic() > deadline:
            raise DroplessError(f"the mapping could not be changed and replayed: {problem}", hint=SEE_LOGS)
        time.sleep(0.5)
    return True


_STATES: tuple[State, ...] = ("cut", "silent", "slow")
_OFF_THE_PATH = ("broker", "api", "monitor")

FAULTS = (
    *(
        Fault(f"{verb} {kind}", kind, partial(strike, names), blocks=kind not in _OFF_THE_PATH)
        for verb, strike in (("kill", _kill), ("freeze", _freeze))
        for kind, names in PROCESSES.items()
    ),
    Fault("kill everything", "everything", _kill_everything),
    *(
        Fault(f"{state} link {name}", name, partial(_spoil_link, name, state))
        for state in _STATES
        for name in LINKS
    ),
    Fault("mosquitto store deleted", "mosquitto", partial(_spoil_store, None)),
    Fault("mosquitto store corrupt", "mosquitto", partial(_spoil_store, _torn)),
    Fault("writer joins", SPARE_WRITER, _writer_joins),
    Fault("writer leaves", "writer", _writer_leaves),
    Fault("writer thaws after eviction", "writer", partial(_freeze, WRITERS, at_least=EVICTION_SECONDS)),
    Fault("commit reply lost", "commit", _lose_commit_reply),
    Fault("disk full outbox", "outbox", _fill_outbox_disk),
    Fault("disk full kafka", "kafka", _fill_kafka_disk),
    Fault("disk full postgres", "postgres", _fill_postgres_disk),
    Fault("clock jumps", "clock", _jump_clock, blocks=False),
    Fault("mapping change and replay", "mapping", _change_mapping, blocks=False),
)
