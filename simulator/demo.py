"""The demo: a fleet keeps recording while its links are cut and the stack's processes are killed."""

import time
from collections.abc import Callable
from contextlib import closing

from msgspec import Struct

from core.postgres import Connection, connect
from core.settings import Settings
from monitoring.audit import Audit, audit
from monitoring.sources import Log
from simulator.counting import Tally, stored_count, stored_readings, tally
from simulator.enrolling import device_names, enrol
from simulator.fleet import Fleet
from simulator.running import wait_until_connected
from stack.control import wait_ready
from stack.throwaway import kill, throwaway_stack

DEVICES, OFFLINE_DEVICES, UNITS = 20, 3, 2
INTERVAL_SECONDS = 0.2
VICTIMS = {"mosquitto": "Mosquitto", "bridge": "the bridge", "writer": "the writer"}
ROWS_BETWEEN_FAULTS = 300  # Each fault waits for these, so that it strikes while readings flow.
PATIENCE_SECONDS = 60


class Result(Struct):
    rows: Tally
    audit: Audit
    killed: dict[str, int]

    @property
    def ok(self) -> bool:
        return self.rows.exact and self.audit.ok and self.audit.verdict == "complete"


class Demo:
    """`fleet` and `stored` are there for a display to read, from any thread."""

    def __init__(self, say: Callable[[str], None]) -> None:
        self._say = say
        self.fleet: Fleet | None = None
        self.stored = 0

    def run(self) -> Result:
        self._say("Starting Mosquitto, Kafka, PostgreSQL and the services in a temporary folder")
        with throwaway_stack(say=self._say) as settings, connect(settings) as connection:
            self._say(f"Flashing {DEVICES} devices, each with the real client and its own outbox")
            files = enrol(settings, connection, device_names("sensor", DEVICES), settings.folder / "devices")
            with Fleet(files, keep_ledger=True) as fleet:
                self.fleet = fleet
                killed = self._record_through_faults(settings, connection, fleet)
                self._say("Waiting for the last receipts")
                fleet.flush(PATIENCE_SECONDS)
            self._say("Counting the rows in PostgreSQL")
            with closing(Log(settings.kafka)) as log:
                ends = log.end_offsets_if_reachable
                found = audit(
                    connection, settings, end_offsets=ends, wait_seconds=PATIENCE_SECONDS, deep=True
                )
            rows = tally(fleet.ledger or (), stored_readings(connection))
            self.stored = rows.stored
        return Result(rows, found, killed)

    def _record_through_faults(
        self, settings: Settings, connection: Connection, fleet: Fleet
    ) -> dict[str, int]:
        wait_until_connected(fleet)
        fleet.start_recording(INTERVAL_SECONDS, UNITS)
        self._let_rows_flow(connection)
        offline = fleet.devices[:OFFLINE_DEVICES]
        fleet.take_offline(offline)
        self._say(f"Took {', '.join(device.device for device in offline)} offline; they keep recording")
        killed = {}
        for service, title in VICTIMS.items():
            self._let_rows_flow(connection)
            killed[service] = kill(settings, service, wait=False)
            self._say(f"Killed {title} with SIGKILL (pid {killed[service]})")
            wait_ready(settings, [service])
        self._let_rows_flow(connection)
        waiting = sum(device.backlog for device in offline)
        self._say(f"Brought the {len(offline)} devices back, with {waiting:,} readings waiting")
        fleet.bring_back(offline)
        self._let_rows_flow(connection)
        fleet.stop_recording()
        return killed

    def _let_rows_flow(self, connection: Connection) -> None:
        """If they never do, the demo goes on, and its count says what is missing."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        goal = stored_count(connection) + ROWS_BETWEEN_FAULTS
        while self.stored < goal and time.monotonic() < deadline:
            time.sleep(0.2)
            self.stored = stored_count(connection)
