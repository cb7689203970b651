"""Query parameters. An unknown one is refused, since ignoring a misspelt filter would give a wrong answer."""

from datetime import UTC, tzinfo
from functools import cached_property
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from read_api.http.cursors import Cursor, open_cursor
from read_api.queries.selection import Selection
from read_api.times import Span, parse_zone, span_between

PAGE_ROWS_MAX = 10_000
TIME = "`2027-01-03T02:40:00Z`, `2027-01-03 03:40` with `zone`, `-2h` or `now`."


class Parameters(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)


class Paged(Parameters):
    limit: int = Field(default=1000, ge=1, le=PAGE_ROWS_MAX)
    """The most items on a page."""
    cursor: str | None = None
    """The `next` of the page before."""

    @cached_property
    def opened(self) -> Cursor:
        question = type(self).__name__ + self.model_dump_json(exclude={"limit", "cursor"})
        return open_cursor(self.cursor, question)


class Zoned(Paged):
    zone: str | None = None
    """Such as `Europe/Amsterdam`: for times given with no offset, and for the times in the answer."""

    @cached_property
    def given_zone(self) -> tzinfo | None:
        return parse_zone(self.zone)

    @property
    def shown_zone(self) -> tzinfo:
        return self.given_zone or UTC


class Ranged(Zoned):
    start: str | None = Field(default=None, alias="from", description=f"Included. {TIME}")
    end: str | None = Field(default=None, alias="to", description="Not included.")

    @property
    def span(self) -> Span:
        return span_between(self.start, self.end, self.given_zone, self.opened.now)


class Ordered(Ranged):
    order: Literal["asc", "desc"] = "asc"
    """By time."""


class Selecting(Paged):
    device: list[str] = Field(default=[])
    """Any of these devices."""
    label: list[str] = Field(default=[])
    """Devices with all of these labels, each as `site=12`."""
    table: list[str] = Field(default=[])
    """`measurements`, or a mapping's name."""
    sensor: list[str] = Field(default=[])
    type: list[str] = Field(default=[])
    series: list[Annotated[int, Field(ge=1, lt=2**31)]] = Field(default=[])
    """Ids from `/v1/series`."""

    @property
    def selection(self) -> Selection:
        return Selection(self.device, self.label, self.table, self.sensor, self.type, self.series)
