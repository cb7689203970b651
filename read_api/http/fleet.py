"""Routes to the devices, the signals and the audit."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any

import msgspec
from fastapi import Query
from pydantic import Field

from monitoring.audit import Audit, Verdict
from monitoring.audit import audit as run_audit
from monitoring.remote import ask_monitor
from monitoring.signals import Minute, Signals, read_fleet, read_flow, read_minutes
from read_api.database import NotFoundError
from read_api.http.paging import Page, cursor_after
from read_api.http.parameters import Paged
from read_api.http.routing import Access, Admitted, Routes
from read_api.queries.devices import Device, Liveness, Search, count_devices, find_devices
from read_api.queries.selection import Selection, chosen_devices
from read_api.values import portable

routes = Routes("fleet")


class DeviceQuestion(Paged):
    q: str = Field(default="", max_length=200)
    """Words that are each part of the name or of a label's value, or a whole label such as `site=12`."""
    label: list[str] = Field(default=[])
    liveness: Liveness | None = None


class AuditQuestion(Paged):
    device: list[str] = Field(default=[])
    label: list[str] = Field(default=[])
    verdict: Verdict | None = None
    """List only the devices with this verdict. The totals stay whole."""


@dataclass
class DevicePage(Page[Device]):
    counts: dict[str, int]  # Of the matching devices, by liveness.


class AuditPage(Audit):
    next: str | None


@dataclass
class Pipeline:
    signals: Signals
    minutes: list[Minute]
    silent_after_minutes: float


@routes.get("/devices")
def devices(access: Admitted, asked: Annotated[DeviceQuestion, Query()]) -> DevicePage:
    """The fleet by name. Liveness goes by when a message arrived, never by a device's clock."""
    search = Search(_silent_after(access), words=asked.q, labels=asked.label)
    found = find_devices(
        access.reader, search, liveness=asked.liveness, after=asked.opened.name, limit=asked.limit + 1
    )
    page = found[: asked.limit]
    following = cursor_after(asked, name=page[-1].device) if len(found) > len(page) else None
    return DevicePage(page, following, count_devices(access.reader, search))


@routes.get("/devices/{name:path}")
def device(access: Admitted, name: str) -> Device:
    """One device."""
    if found := find_devices(access.reader, Search(_silent_after(access), name=name), limit=1):
        return found[0]
    raise NotFoundError(f"there is no device {name!r}", hint="see: dropless device list")


@routes.get("/pipeline")
def pipeline(access: Admitted) -> Pipeline:
    """The signals that `dropless status` shows, and what was stored in each minute of the last hour."""
    settings = access.settings
    signals = ask_monitor(settings).signals
    with access.reader.connection() as connection:
        minutes = read_minutes(connection)
        if signals is None:
            signals = Signals(
                measured_at=datetime.now(UTC),
                flow=read_flow(connection),
                fleet=read_fleet(connection, settings),
                problems=["the monitor does not answer, so lag is unknown; see: dropless logs monitor"],
            )
    return Pipeline(_portable(signals), minutes, settings.monitor.silent_after_minutes)


@routes.get("/audit", answer=AuditPage)
def audit(access: Admitted, asked: Annotated[AuditQuestion, Query()]) -> object:
    """Whether every reading that each outbox recorded is stored, as `dropless audit` reports it."""
    names = chosen_devices(access.reader, Selection(asked.device, asked.label)) or ()
    overdue = ask_monitor(access.settings).overdue
    with access.reader.connection() as connection:
        report = run_audit(connection, access.settings, names, overdue=overdue)
    after = asked.opened.name
    wanted = [d for d in report.devices if asked.verdict in (None, d.verdict) and (d.device or "") > after]
    wanted.sort(key=lambda each: each.device or "")
    report.devices = wanted[: asked.limit]
    following = cursor_after(asked, name=report.devices[-1].device) if len(wanted) > asked.limit else None
    return _portable(report) | {"next": following}


def _silent_after(access: Access) -> timedelta:
    return timedelta(minutes=access.settings.monitor.silent_after_minutes)


def _portable(measured: msgspec.Struct) -> Any:
    """Devices choose their own numbers, so even a count can be too large for JavaScript."""
    return portable(msgspec.to_builtins(measured))
