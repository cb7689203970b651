"""Measures the signals from outside the writers, within a deadline whatever state the servers are in."""

import shutil
import time
from datetime import UTC, datetime

from core.settings import Settings
from monitoring.disk import DiskForecast
from monitoring.probe import Probe
from monitoring.progress import NOTHING_STORED, EndOffsets, Partition, Position, behind, read_positions
from monitoring.remote import ask_bridge, ask_risks
from monitoring.signals import Disk, Flow, Lag, PartitionLag, Signals, read_fleet, read_flow
from monitoring.sources import Database, Log

ANSWER_SECONDS_MAX = 4  # For all servers together, and once more for the age of the lag.
REST_FACTOR = 50  # Work that grows with the fleet takes about a fiftieth of the time.


class Meter:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._forecast = DiskForecast()
        # Kept through an outage of PostgreSQL: nothing is stored then, so they still give the lag.
        self._positions: dict[Partition, Position] | None = None
        self._unstored: dict[Partition, int] = {}

        flow_link, fleet_link = Database(settings), Database(settings)
        ends_link, arrivals_link = Log(settings.kafka), Log(settings.kafka)
        self._flow = Probe(lambda: self._read_progress(flow_link), flow_link.close)
        self._fleet = Probe(
            lambda: read_fleet(fleet_link.connection(), settings), fleet_link.close, rest_factor=REST_FACTOR
        )
        self._ends = Probe(ends_link.end_offsets, ends_link.close)
        self._arrivals = Probe(lambda: arrivals_link.arrival_times(self._unstored), arrivals_link.close)
        self._bridge = Probe(lambda: ask_bridge(settings))
        self._risks = Probe(lambda: ask_risks(settings))

    def measure(self) -> Signals:
        """All but the audit, and not yet judged."""
        for probe in (self._ends, self._flow, self._fleet, self._bridge, self._risks):
            probe.start()
        deadline = time.monotonic() + ANSWER_SECONDS_MAX
        ends, flow = self._ends.wait(deadline), self._flow.wait(deadline)
        fleet, broker = self._fleet.wait(deadline), self._bridge.wait(deadline)
        errors = {"postgres": self._flow.error, "kafka": self._ends.error, "bridge": self._bridge.error}
        lag = None if ends is None or self._positions is None else self._lag(self._positions, ends)
        usage = shutil.disk_usage(self._settings.folder)
        return Signals(
            measured_at=datetime.now(UTC),
            flow=flow,
            lag=lag,
            fleet=fleet if flow else None,
            broker=broker,
            risks=self._risks.wait(deadline) or [],
            disk=Disk(usage.free, usage.total, self._forecast.days_until_full(time.monotonic(), usage.free)),
            unreachable={server: error for server, error in errors.items() if error},
        )

    def close(self) -> None:
        for probe in (self._ends, self._arrivals, self._flow, self._fleet):
            probe.close()

    def _read_progress(self, database: Database) -> Flow:
        self._positions = read_positions(database.connection())
        return read_flow(database.connection())

    def _lag(self, positions: dict[Partition, Position], ends: EndOffsets) -> Lag:
        now = time.time()
        self._unstored = {partition: at.next_offset for partition, at in behind(positions, ends).items()}
        arrivals: dict[Partition, float] = {}
        if self._unstored:
            self._arrivals.start()
            arrivals = self._arrivals.wait(time.monotonic() + ANSWER_SECONDS_MAX) or {}
        partitions = []
        for partition, end in sorted(ends.items()):
            messages = max(end - positions.get(partition, NOTHING_STORED).next_offset, 0)
            arrival = arrivals.get(partition) if messages else now
            seconds = None if arrival is None else round(max(now - arrival, 0), 3)
            partitions.append(PartitionLag(*partition, messages, seconds))
        worst = max((each.seconds or 0.0 for each in partitions), default=0.0)
        return Lag(sum(each.messages for each in partitions), worst, partitions)
