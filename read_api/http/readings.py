"""Routes to series and their readings."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated

from fastapi import Query
from pydantic import Field

from read_api.http.paging import Page, cursor_after, page_in_time, position
from read_api.http.parameters import TIME, Ordered, Ranged, Selecting, Zoned
from read_api.http.routing import Access, Admitted, Routes
from read_api.queries import buckets as bucketing
from read_api.queries import readings as stored
from read_api.queries.selection import Column, Selected, Series, select
from read_api.times import AROUND, LATEST, TICK, Span, parse_time, span_around
from read_api.values import Bucket, Reading, bucket_maker, reading_maker

routes = Routes("readings")


class LatestQuestion(Zoned, Selecting):
    at: str | None = Field(default=None, description=f"The values as they stood then. {TIME}")


class RangeQuestion(Ordered, Selecting):
    pass


class BucketQuestion(Ranged, Selecting):
    bucket: str
    """A width such as `30s`, `5m`, `1h` or `1d`. Whole days begin at midnight in `zone`."""
    last: bool = False
    """Also give each column's `_last`, which takes longer."""


class InstantQuestion(Zoned, Selecting):
    at: str = Field(description=TIME)
    window: str = AROUND
    """How far to look to each side."""


@dataclass
class SeriesPage(Page[Series]):
    columns: dict[str, list[Column]]


@dataclass
class InstantPage(Page[Reading]):
    at: datetime
    columns: dict[str, list[Column]]


@routes.get("/series")
def series(access: Admitted, asked: Annotated[Selecting, Query()]) -> SeriesPage:
    """Each device, sensor, table and type that has had a reading, and each table's columns and units."""
    selected, following = _page_of_series(access, asked)
    return SeriesPage(list(selected.series.values()), following, _columns(selected))


@routes.get("/latest")
def latest(access: Admitted, asked: Annotated[LatestQuestion, Query()]) -> Page[Reading]:
    """Each series' last reading by the reading's own time, so a backlog that arrives late changes none."""
    end = LATEST if asked.at is None else parse_time(asked.at, asked.given_zone, asked.opened.now) + TICK
    selected, following = _page_of_series(access, asked)
    rows = stored.latest(access.reader, selected, end)
    return Page(list(map(reading_maker(selected, asked.shown_zone), rows)), following)


@routes.get("/readings")
def readings(access: Admitted, asked: Annotated[RangeQuestion, Query()]) -> Page[Reading]:
    """The readings of a range, in time order."""
    span = asked.span
    return _readings(access, asked, select(access.reader, asked.selection), span, asked.order == "desc")


@routes.get("/around")
def around(access: Admitted, asked: Annotated[InstantQuestion, Query()]) -> InstantPage:
    """Everything that devices, or the devices with a label, reported around an instant."""
    instant = parse_time(asked.at, asked.given_zone, asked.opened.now)
    selected = select(access.reader, asked.selection)
    page = _readings(access, asked, selected, span_around(instant, asked.window), newest_first=False)
    return InstantPage(page.items, page.next, instant.astimezone(asked.shown_zone), _columns(selected))


@routes.get("/buckets")
def buckets(access: Admitted, asked: Annotated[BucketQuestion, Query()]) -> Page[Bucket]:
    """For each series and bucket of time: a count, and each column's `_min`, `_avg` and `_max`."""
    width, zone = bucketing.parse_width(asked.bucket), asked.shown_zone
    selected = select(access.reader, asked.selection)
    after = position(asked, bucketing.KEY)
    rows = bucketing.buckets(
        access.reader, selected, asked.span, width, zone, after=after, with_last=asked.last
    )
    return page_in_time(rows, bucket_maker(selected, zone, with_last=asked.last), asked, bucketing.KEY)


def _readings(
    access: Access, asked: Zoned, selected: Selected, span: Span, newest_first: bool
) -> Page[Reading]:
    after = position(asked, stored.KEY)
    rows = stored.readings(
        access.reader, selected, span, batch=asked.limit + 1, after=after, newest_first=newest_first
    )
    return page_in_time(rows, reading_maker(selected, asked.shown_zone), asked, stored.KEY)


def _page_of_series(access: Access, asked: Selecting) -> tuple[Selected, str | None]:
    after = max(asked.opened.numbers, default=0)
    selected = select(access.reader, asked.selection, after=after, limit=asked.limit)
    return selected, cursor_after(asked, numbers=[max(selected.series)]) if selected.has_more else None


def _columns(selected: Selected) -> dict[str, list[Column]]:
    return {name: table.columns for name, table in selected.tables.items()}
