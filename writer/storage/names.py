"""The integers that rows carry in place of the names of devices, series and streams."""

from collections.abc import Mapping, Sequence
from sys import intern
from typing import Any

from core.postgres import Connection, load_queries
from writer.entry import TOO_MANY_SERIES, TOO_MANY_STREAMS, Entry
from writer.mapping.outcome import Problem, Row
from writer.repeats import StreamKey
from writer.storage.tables import Table
from writer.storage.values import as_datetime

SERIES_PER_DEVICE_MAX = 50_000
STREAMS_PER_HOUR_MAX = 20_000  # For one device. A sensor that starts every second opens about 10,000.
_REMEMBERED_MAX = 400_000

SQL = load_queries(__package__, "names.sql")

SeriesKey = tuple[str, str, str | None, str | None]  # Table, device, sensor, type.


class Names:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self.devices: dict[str | None, int | None] = {None: None}
        self.series: dict[SeriesKey, int] = {}
        self.streams: dict[StreamKey, int] = {}

    @property
    def is_full(self) -> bool:
        return len(self.devices) + len(self.series) + len(self.streams) > _REMEMBERED_MAX

    def number(self, entries: Sequence[Entry], tables: Mapping[str, Table]) -> Sequence[Entry]:
        """Give a number to every name in the entries. What is past a limit comes back as a dead letter."""
        series = {
            (row.table, row.device, row.sensor, row.type) for entry in entries for row in entry.outcome.rows
        }
        series = {key for key in series if key not in self.series}
        streams = {key: at for key, at in _streams_of(entries).items() if key not in self.streams}
        devices = {entry.device for entry in entries} | {key[1] for key in series}
        if new_devices := [name for name in devices if name not in self.devices]:
            self.devices.update(self._add("devices", name=new_devices))
        if series:
            table_names, names, sensors, types = zip(*series, strict=True)
            table_ids, device_ids = (
                [tables[name].id for name in table_names],
                [self.devices[name] for name in names],
            )
            found = self._add(
                "series",
                table=table_ids,
                device=device_ids,
                sensor=list(sensors),
                type=list(types),
                most=SERIES_PER_DEVICE_MAX,
            )
            # Interned, since a fleet's series share a few names.
            self.series |= {
                (intern(t), intern(d), s and intern(s), k and intern(k)): n for t, d, s, k, n in found
            }
        if streams:
            found = self._add(
                "streams",
                device=[self.devices[key[0]] for key in streams],
                channel=[key[1] for key in streams],
                name=[key[2] for key in streams],
                at=[as_datetime(at) for at in streams.values()],
                most=STREAMS_PER_HOUR_MAX,
            )
            self.streams |= {row[:3]: row[3] for row in found}
        if all(key in self.series for key in series) and all(key in self.streams for key in streams):
            return entries
        return [self._within_limits(entry) for entry in entries]

    def _add(self, kind: str, **parameters: Any) -> list[Any]:
        self._connection.execute(SQL[f"add_{kind}"], parameters)
        return self._connection.execute(SQL[kind], parameters).fetchall()

    def _within_limits(self, entry: Entry) -> Entry:
        if (outbox := entry.outbox) and (outbox.device, outbox.channel, outbox.stream) not in self.streams:
            detail = (
                f"the device opened over {STREAMS_PER_HOUR_MAX} streams in an hour; keep one for each start"
            )
            return entry.unnumbered(TOO_MANY_STREAMS, detail)
        rows: list[Row] = []
        problems = list(entry.outcome.problems)
        for row in entry.outcome.rows:
            if (row.table, row.device, row.sensor, row.type) in self.series:
                rows.append(row)
            else:
                detail = f"the device has {SERIES_PER_DEVICE_MAX} series; keep its sensors and types few"
                problems.append(Problem(row.line, TOO_MANY_SERIES, detail))
        return entry if len(rows) == len(entry.outcome.rows) else entry.keeping(rows, problems)


def _streams_of(entries: Sequence[Entry]) -> dict[StreamKey, int]:
    """Each stream that the entries belong to or report on, with its first arrival."""
    streams: dict[StreamKey, int] = {}
    for entry in entries:
        if outbox := entry.outbox:
            streams.setdefault((outbox.device, outbox.channel, outbox.stream), entry.record.received_at)
            for report in entry.reports:
                for stream in report.streams:
                    streams.setdefault(
                        (outbox.device, stream.channel, stream.stream), entry.record.received_at
                    )
    return streams
