"""Whether a stack is healthy: its processes, what its services say of themselves, and the signals."""

import time
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

import psutil
from msgspec import Struct

from core.settings import Settings
from monitoring.judging import judged
from monitoring.meter import ANSWER_SECONDS_MAX, Meter
from monitoring.probe import Probe
from monitoring.remote import ask_monitor, ask_problem
from monitoring.signals import Signals
from stack.catalog import children
from stack.services import Service
from stack.status import ServiceStatus, services, supervisor_pid

_AT_WORK = ("running", "external")


class Status(Struct):
    ok: bool
    problems: list[str]
    warnings: list[str]
    services: dict[str, ServiceStatus]
    signals: Signals


class Checkup:
    """Keeps its connections, so that it can be taken again and again."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._meter = Meter(settings)
        self._monitor = Probe(partial(ask_monitor, settings))
        self._health = {
            name: Probe(partial(ask_problem, settings, child.kind, child.metrics_port))
            for name, child in children(settings).items()
            if isinstance(child, Service)
        }

    def take(self) -> Status:
        found = services(self._settings)
        if found["bridge"].state == "stopped" and not any(service.pid for service in found.values()):
            unmeasured = Signals(measured_at=datetime.now(UTC))
            return Status(False, ["the stack is not running; run: dropless up"], [], found, unmeasured)

        asked = {name: probe for name, probe in self._health.items() if found[name].state in _AT_WORK}
        self._monitor.start()
        for health in asked.values():
            health.start()
        deadline = time.monotonic() + ANSWER_SECONDS_MAX
        signals = self._meter.measure()
        if (snapshot := self._monitor.wait(deadline)) and snapshot.signals:
            signals.audit, signals.disk = snapshot.signals.audit, snapshot.signals.disk
        for name, health in asked.items():
            problem = health.wait(deadline) or (health.error and f"does not answer: {health.error}")
            found[name] = replace(found[name], problem=problem)
        found |= {
            name: replace(each, problem="frozen") for name, each in found.items() if _is_frozen(each.pid)
        }
        return self._conclude(found, signals)

    def close(self) -> None:
        self._meter.close()

    def _conclude(self, found: dict[str, ServiceStatus], signals: Signals) -> Status:
        ailing = {
            name: f"{name}: {service.problem or service.state}; see: dropless logs {name}"
            for name, service in found.items()
            if service.problem or service.state not in _AT_WORK
        }
        signals = judged(signals, self._settings.monitor, known_down=ailing)
        warnings = list(signals.warnings)
        if any(service.pid for service in found.values()) and supervisor_pid(self._settings) is None:
            warnings.append("nothing would restart a service that dies; run: dropless up")
        problems = [*ailing.values(), *signals.problems]
        return Status(not problems, problems, warnings, found, signals)


def _is_frozen(pid: int | None) -> bool:
    with suppress(psutil.Error):
        return pid is not None and psutil.Process(pid).status() == psutil.STATUS_STOPPED
    return False
