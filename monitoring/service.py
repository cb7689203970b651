"""The monitor: measures the signals for metrics, `status` and the console."""

import itertools
import logging
import threading
import time

import msgspec
from prometheus_client import CollectorRegistry

from core.settings import Settings
from monitoring.audit import Totals, count, find_overdue
from monitoring.judging import judged
from monitoring.meter import REST_FACTOR, Meter
from monitoring.metrics import SignalsCollector
from monitoring.probe import TOO_SLOW, Probe
from monitoring.remote import Snapshot
from monitoring.sources import Database, Log

log = logging.getLogger(__name__)

OVERDUE_STREAMS_MAX = 10_000  # In /health. The read API shows the losses of further streams as pending.
_AUDIT_WAIT_SECONDS = 0.5
_RETRY_SECONDS = 1


class Monitor:
    def __init__(self, settings: Settings, registry: CollectorRegistry) -> None:
        self._settings = settings
        self._snapshot = Snapshot()
        self._database, self._log = Database(settings), Log(settings.kafka)
        self._audit = Probe(
            self._run_audit,
            self._close_links,
            rest_factor=REST_FACTOR,
            rest_seconds=2 * settings.monitor.interval_seconds,
        )
        self._troubles: dict[str, str] = {}
        registry.register(SignalsCollector(lambda: self._snapshot.signals, settings.monitor))

    def health(self) -> dict[str, object]:
        """The monitor is well while it measures, whatever it finds."""
        snapshot = self._snapshot
        if snapshot.signals is None:
            return {"ok": False, "problem": "it has not measured yet"}
        return {"ok": True, **msgspec.structs.asdict(snapshot)}

    def run(self, stop: threading.Event) -> None:
        meter, interval = Meter(self._settings), self._settings.monitor.interval_seconds
        while not stop.is_set():
            self._audit.start()
            signals = meter.measure()
            # A large fleet's audit outlasts a round, and the one before stands until it ends.
            self._audit.wait(time.monotonic() + _AUDIT_WAIT_SECONDS)
            signals.audit, overdue = (signals.flow and self._audit.value) or (None, {})
            self._snapshot = Snapshot(judged(signals, self._settings.monitor), overdue)
            troubles = dict(signals.unreachable)
            if signals.flow and (error := self._audit.error) and error != TOO_SLOW:
                troubles["the audit"] = error
            self._log_changes(troubles)
            stop.wait(min(interval, _RETRY_SECONDS) if signals.unreachable else interval)
        meter.close()
        self._audit.close()

    def _run_audit(self) -> tuple[Totals, dict[int, str]]:
        connection, ends = self._database.connection(), self._log.end_offsets_if_reachable
        overdue, caught_up = find_overdue(connection, self._settings, (), ends, _AUDIT_WAIT_SECONDS)
        totals = count(connection, (), overdue, deep=False, caught_up=caught_up).totals
        return totals, dict(itertools.islice(overdue.items(), OVERDUE_STREAMS_MAX))

    def _close_links(self) -> None:
        self._database.close()
        self._log.close()

    def _log_changes(self, troubles: dict[str, str]) -> None:
        for name in troubles.keys() - self._troubles.keys():
            log.warning("%s does not answer: %s", name, troubles[name])
        for name in self._troubles.keys() - troubles.keys():
            log.info("%s answers again", name)
        self._troubles = troubles
