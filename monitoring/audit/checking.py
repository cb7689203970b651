"""The audit's reads, in the order that keeps a live system from showing a false loss."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import msgspec
from psycopg import sql

from core import DroplessError
from core.postgres import Connection, load_queries
from core.settings import Settings
from edge_sensor.protocol import ALARM_CHANNEL, AUDIT_CHANNEL
from monitoring.audit.report import Audit, DeviceAudit, Gap, Numbers, judge, summarize
from monitoring.audit.settling import settled_until
from monitoring.progress import EndOffsets, behind, read_positions

LISTED_MAX = 100  # Runs of numbers, or message ids, listed for one device. The counts are always whole.
_POLL_SECONDS = 0.05
_QUERIES = load_queries(__package__, "audit.sql")

Overdue = Mapping[int, str]  # By stream id, the numbers that ought to be stored by now, as an int8multirange.


def audit(
    connection: Connection,
    settings: Settings,
    devices: Sequence[str] = (),
    *,
    end_offsets: Callable[[], EndOffsets | None] = lambda: None,
    wait_seconds: float = 0,
    deep: bool = False,
    overdue: Overdue | None = None,
) -> Audit:
    """Audit these devices, or all. The connection must not be in a transaction.

    `end_offsets` asks Kafka, and the writers get `wait_seconds` to reach them. A caller that cannot ask
    Kafka passes what the monitor found `overdue` instead.
    """
    found, caught_up = find_overdue(connection, settings, devices, end_offsets, wait_seconds)
    overdue, managed = {**(overdue or {}), **found}, settings.mqtt.url is None
    return count(connection, devices, overdue, deep=deep, caught_up=caught_up, managed_broker=managed)


def find_overdue(
    connection: Connection,
    settings: Settings,
    devices: Sequence[str],
    end_offsets: Callable[[], EndOffsets | None],
    wait_seconds: float,
) -> tuple[Overdue, bool | None]:
    """Also says whether the writers reached Kafka's end."""
    # Reports first: whatever they say has a receipt lies below end offsets that are fetched afterwards.
    unstored = _run(connection, _QUERIES["unstored"], _parameters(devices))
    ends = end_offsets()
    deadline = time.monotonic() + wait_seconds
    positions = read_positions(connection)
    while ends is not None and behind(positions, ends) and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)
        positions = read_positions(connection)
    kafka = settings.kafka
    until = settled_until(kafka, positions, ends or {})
    overdue = {
        stream: numbers
        for stream, numbers, is_alarm, reported_at in unstored
        if reported_at <= until[kafka.alarms_topic if is_alarm else kafka.telemetry_topic]
    }
    return overdue, None if ends is None else not behind(positions, ends)


def count(
    connection: Connection,
    devices: Sequence[str],
    overdue: Overdue,
    *,
    deep: bool,
    caught_up: bool | None,
    managed_broker: bool = False,
) -> Audit:
    """Read after the writers' positions, so that it sees everything below them."""
    parameters = _parameters(devices) | {
        "overdue_streams": list(overdue),
        "overdue_numbers": list(overdue.values()),
    }
    with connection.transaction():
        connection.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
        streams = _QUERIES["recounted_streams" if deep else "trusted_streams"]
        rows = _run(connection, _QUERIES["devices"].format(streams=streams), parameters)
        audits = {row[0]: _device_audit(row, deep) for row in rows}
        if unknown := [name for name in devices if name not in audits]:
            raise DroplessError(f"no device is named {unknown[0]!r}", hint="see: dropless device list")
        if deep:
            _check_typed_rows(connection, audits, parameters, managed_broker)
        gaps = [Gap(*gap) for gap in connection.execute(_QUERIES["gaps"])]
    with_outbox = {name for name, has_outbox, *_ in rows if has_outbox}
    for name, device in audits.items():
        device.verdict = judge(device, has_outbox=name in with_outbox)
    return summarize(list(audits.values()), gaps, deep=deep, caught_up=caught_up)


def _parameters(devices: Sequence[str]) -> dict[str, Any]:
    return {
        # What cannot be a name may not be text to PostgreSQL either.
        "devices": [name for name in devices if name.isprintable()] if devices else None,
        "alarm_channel": ALARM_CHANNEL,
        "audit_channel": AUDIT_CHANNEL,
        "listed_max": LISTED_MAX,
    }


def _run(connection: Connection, query: str | sql.Composed, parameters: dict[str, Any]) -> list[Any]:
    # Never prepared: a plan made for any list of devices would scan everything to audit one.
    return connection.execute(query, parameters, prepare=False).fetchall()


def _device_audit(row: tuple[Any, ...], deep: bool) -> DeviceAudit:
    name, _, as_of, *counts, runs = row
    recorded, absent, missing, discarded, doubled, expired, unnumbered = map(int, counts)
    return DeviceAudit(
        device=name,
        as_of=as_of,
        recorded=recorded + unnumbered,
        stored=recorded - absent,
        missing=missing,
        pending=absent - missing - discarded + unnumbered,
        discarded=discarded,
        expired=expired,
        doubled=doubled if deep else None,
        orphaned=0 if deep else None,
        missing_numbers=msgspec.convert(runs, list[Numbers]) if runs else (),
    )


def _check_typed_rows(
    connection: Connection,
    audits: dict[str | None, DeviceAudit],
    parameters: dict[str, Any],
    managed_broker: bool,
) -> None:
    def audit_of(name: str | None) -> DeviceAudit:
        return audits.setdefault(name, DeviceAudit(device=name, doubled=0, orphaned=0))

    rows = sql.SQL(" UNION ALL ").join(
        sql.SQL(_QUERIES["rows_of_table"]).format(
            view=sql.Identifier("readings", name),
            line=sql.SQL("line" if name == "measurements" else "NULL::smallint"),
        )
        for (name,) in connection.execute(_QUERIES["tables"])
    )
    of_messages = of_rows = "true"
    if parameters["devices"] is not None:
        of_messages = "message_id IN (SELECT id FROM messages)"
        if managed_broker:  # Then a row has its message's device, and no other device's history is read.
            of_messages = of_rows = "device = ANY(%(devices)s)"
    damaged = sql.SQL(_QUERIES["damaged_messages"]).format(rows=rows, of_chosen_messages=sql.SQL(of_messages))
    orphans = sql.SQL(_QUERIES["orphaned_rows"]).format(rows=rows, of_chosen_rows=sql.SQL(of_rows))
    for name, missing, numbered, doubled, message_ids in _run(connection, damaged, parameters):
        device = audit_of(name)
        device.stored = max(device.stored - int(numbered), 0)  # A mapping can make many rows of one reading.
        device.missing += int(missing)
        device.doubled = (device.doubled or 0) + int(doubled)
        device.damaged_messages = message_ids
    for name, orphaned in _run(connection, orphans, parameters):
        audit_of(name).orphaned = orphaned
