"""Which series a question is about. Every query on readings starts from their ids."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from psycopg import sql
from psycopg.types.json import Jsonb

from core import DroplessError
from core.postgres import load_queries
from read_api.database import NotFoundError, Reader

SERIES_MAX = 200_000  # In one selection. Past it, the question is refused.
PLANNED_SERIES_MAX = 100  # Up to this many, the planner sees the ids, and knows a quiet series.

_SQL = load_queries(__package__, "selection.sql")


@dataclass(frozen=True)
class Selection:
    """Any of the devices, with all of the labels. An empty part selects everything."""

    devices: Sequence[str] = ()
    labels: Sequence[str] = ()  # As NAME=VALUE.
    tables: Sequence[str] = ()
    sensors: Sequence[str] = ()
    types: Sequence[str] = ()
    series: Sequence[int] = ()


@dataclass(frozen=True)
class Column:
    name: str
    type: str
    unit: str | None = None


@dataclass(frozen=True, slots=True)
class Series:
    series_id: int
    device: str
    sensor: str | None
    table: str
    type: str | None


@dataclass
class Table:
    """One view of the readings schema, and the selected series in it."""

    name: str
    columns: list[Column]
    series_ids: list[int] = field(default_factory=list)

    @property
    def view(self) -> str:
        return f"readings.{self.name}"

    def statement(self, template: str, **parts: sql.Composable) -> sql.Composed:
        columns = sql.SQL("").join(sql.SQL(", {}").format(sql.Identifier(c.name)) for c in self.columns)
        of_series = _SQL["of_few_series" if len(self.series_ids) <= PLANNED_SERIES_MAX else "of_many_series"]
        view = sql.Identifier("readings", self.name)
        return sql.SQL(template).format(view=view, columns=columns, of_series=sql.SQL(of_series), **parts)


@dataclass(frozen=True)
class Selected:
    series: dict[int, Series]
    tables: dict[str, Table]
    has_more: bool  # There are series past the limit.


def id_array(ids: Iterable[int]) -> str:
    """As PostgreSQL's text, which is far quicker to send again and again than a list."""
    return "{" + ",".join(map(str, ids)) + "}"


def parse_labels(labels: Sequence[str]) -> Jsonb:
    parsed: dict[str, str] = {}
    for label in labels:
        name, equals, value = label.partition("=")
        if not (name and equals):
            raise DroplessError(f"{label!r} is not a label", hint="write it like site=12")
        if parsed.setdefault(name, value) != value:
            raise DroplessError(
                f"the label {name!r} is given with two values, and a device must have every label",
                hint="ask for one value at a time",
            )
    return Jsonb(parsed)


def select(reader: Reader, selection: Selection, *, after: int = 0, limit: int | None = None) -> Selected:
    """The series in order of id. A device, label or table that does not exist is an error, not no rows."""
    names = (*selection.devices, *selection.labels, *selection.sensors, *selection.types)
    if re.search("[\ud800-\udfff]", "".join(names)):  # How Python holds a command line's stray bytes.
        raise DroplessError("a name is not UTF-8", hint="check the terminal's encoding")
    columns: dict[str, list[dict[str, str]]] = dict(reader.rows(_SQL["tables"]))
    if unknown := sorted(set(selection.tables) - columns.keys()):
        raise NotFoundError(f"there is no table {unknown[0]!r}", hint=f"use one of: {', '.join(columns)}")
    values = {
        "devices": chosen_devices(reader, selection),
        "tables": list(selection.tables or columns),
        "sensors": list(selection.sensors) or None,
        "types": list(selection.types) or None,
        "series": list(selection.series) or None,
        "after": after,
        "limit": (limit or SERIES_MAX) + 1,
    }
    rows = reader.rows(_SQL["series"], values)
    series = {row[0]: Series(*row) for row in rows[:limit]}
    if len(series) > SERIES_MAX:
        raise DroplessError(
            f"more than {SERIES_MAX:,} series are selected", hint="choose by label, table or type"
        )
    tables = {
        name: Table(name, [Column(c["name"], c["type"], c.get("unit")) for c in columns[name]])
        for name in sorted({each.table for each in series.values()})
    }
    for each in series.values():
        tables[each.table].series_ids.append(each.series_id)
    return Selected(series, tables, len(rows) > len(series))


def chosen_devices(reader: Reader, selection: Selection) -> list[str] | None:
    if not (selection.devices or selection.labels):
        return None
    values = {"devices": list(selection.devices) or None, "labels": parse_labels(selection.labels)}
    labelled: dict[str, bool] = dict(reader.rows(_SQL["devices"], values))
    hint = "see: dropless device list"
    if unknown := [name for name in selection.devices if name not in labelled]:
        raise NotFoundError(f"there is no device {unknown[0]!r}", hint=hint)
    if not any(labelled.values()):
        which = "none of those devices" if selection.devices else "no device"
        raise NotFoundError(f"{which} has {' and '.join(map(repr, selection.labels))}", hint=hint)
    return [name for name, has_labels in labelled.items() if has_labels]
