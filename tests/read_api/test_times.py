from datetime import UTC, datetime, timedelta
from itertools import islice

import pytest

from core import DroplessError
from read_api.queries.buckets import edges_from
from read_api.times import parse_duration, parse_time, parse_zone, span_between

NOW = datetime(2027, 1, 3, 12, tzinfo=UTC)
AMSTERDAM = parse_zone("europe/amsterdam")


@pytest.mark.parametrize(
    "text",
    [
        "2027-01-03 03:40",
        " 2027-01-03  3:40 ",
        "2027-01-03t03:40:00.000",
        "2027-01-03T02:40Z",
        "2027-01-03 02:40 utc",
        "2027-01-02T21:40:00-0500",
        "2027-01-03 08:10 +05:30",
        "-560m",
    ],
)
def test_spellings_of_one_instant_agree(text):
    assert parse_time(text, AMSTERDAM, NOW) == datetime(2027, 1, 3, 2, 40, tzinfo=UTC)


@pytest.mark.parametrize(
    ("text", "zone", "cause"),
    [
        ("2027-01-03 03:40", None, "no zone was given"),
        ("2027-01-03", None, "no zone was given"),
        ("2026-10-25 02:30", AMSTERDAM, r"happens twice.*02:30:00\+02:00 or .*02:30:00\+01:00"),
        ("2026-03-29 02:30", AMSTERDAM, "does not exist"),
        ("03:40", AMSTERDAM, "not a date and time"),
        ("03/01/2027 03:40", AMSTERDAM, "not a date and time"),
        ("2027-01-03+01:00", AMSTERDAM, "not a date and time"),
        ("2027-01-03T03:40:00 01:00", AMSTERDAM, "%2B"),
        ("2027-02-30 03:40", AMSTERDAM, "not a date and time"),
        ("0001-01-01T00:00+01:00", None, "from 1900"),
        ("1798944000", AMSTERDAM, "not a date and time"),
    ],
)
def test_a_time_that_is_not_one_instant_is_refused_with_the_cause(text, zone, cause):
    with pytest.raises(DroplessError, match=cause):
        parse_time(text, zone, NOW)


@pytest.mark.parametrize("name", ["Mars/Olympus", "localtime", "", "Europe"])
def test_an_unknown_zone_is_refused(name):
    with pytest.raises(DroplessError, match="unknown time zone"):
        parse_zone(name)


@pytest.mark.parametrize("text", ["5", "0s", "1M", "999999999w", "-5m"])
def test_a_duration_needs_a_unit_and_a_sane_size(text):
    with pytest.raises(DroplessError, match="not a duration"):
        parse_duration(text)


def test_a_range_that_runs_backwards_is_refused():
    with pytest.raises(DroplessError, match="earlier time first"):
        span_between("now", "-1h", None, NOW)


def test_daily_buckets_follow_the_zones_calendar_when_the_clocks_change():
    edges = list(islice(edges_from(datetime(2026, 10, 24, 12, tzinfo=UTC), timedelta(days=1), AMSTERDAM), 3))
    assert [f"{edge.astimezone(AMSTERDAM):%d %H:%M}" for edge in edges] == [
        "24 00:00",
        "25 00:00",
        "26 00:00",
    ]
    assert edges[2] - edges[1] == timedelta(hours=25)
