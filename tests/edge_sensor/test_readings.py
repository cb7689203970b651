import json
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal

import pytest

from edge_sensor import InvalidReading, readings
from edge_sensor.protocol import PAYLOAD_BYTES_MAX


def sent(**fields):
    _, body, time, _ = readings.encode({"type": "t", "value": 1} | fields, "telemetry", 0)
    return readings.line(body, time)


def nested(depth):
    return {"a": nested(depth - 1)} if depth else 1


@pytest.mark.parametrize(
    "timestamp",
    [
        datetime(2027, 1, 3, 3, 40, 0, 250_000, UTC),
        datetime(2027, 1, 2, 22, 10, 0, 250_000, timezone(-timedelta(hours=5, minutes=30))),
        "2027-01-03T03:40:00.25Z",
        "2027-01-03 04:40:00,250+01",
        "2027-01-02t22:10:00.250000000-0530",
        "20270103T034000.25z",
        1798947600.25,
        1798947600250,
        1798947600250000,
        1798947600250000000,
    ],
)
def test_every_spelling_of_a_time_is_sent_as_iso_8601_in_utc(timestamp):
    assert json.loads(sent(timestamp=timestamp))["timestamp"] == "2027-01-03T03:40:00.250000Z"


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        ({"timestamp": datetime(2027, 1, 3)}, "no time zone"),
        ({"timestamp": "2027-01-03T03:40:00"}, "no time zone"),
        ({"timestamp": "03/01/2027"}, "not a datetime"),
        ({"timestamp": "2027-13-03T03:40:00Z"}, "not a datetime"),
        ({"timestamp": float("nan")}, "not between"),
        ({"timestamp": float("inf")}, "not between"),
        ({"type": ""}, "type"),
        ({"type": 7}, "type"),
        ({"sensor_id": "x" * 201}, "sensor_id"),
        ({"id": 1.5}, "id"),
        ({"value": [1, 2]}, "list"),
        ({"value": b"bytes"}, "bytes"),
        ({"value": float("inf")}, "infinite"),
        ({"value": {"a": 10**400}}, "too large"),
        ({"value": "a\0b"}, "NUL"),
        ({"value": "\ud800"}, "Unicode"),
        ({"value": nested(40)}, "nested"),
        ({"value": "x" * PAYLOAD_BYTES_MAX}, "split it"),
        ({"channel": "a/b"}, "channel"),
        ({"channel": "a\n"}, "channel"),
        ({"channel": "_audit"}, "channel"),
        ({"unit": "C"}, "'unit' is not one of"),
    ],
)
def test_what_the_server_could_not_store_is_refused_with_its_cause(fields, complaint):
    with pytest.raises(InvalidReading, match=complaint):
        sent(**fields)


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (21.5, 21.5),
        (2**63, 2**63),
        (True, True),
        (Decimal("1.5"), 1.5),
        (float("nan"), None),
        ('a "line"\r\nand ü', 'a "line"\r\nand ü'),
        ({"a": (1, float("nan"))}, {"a": [1, None]}),
    ],
)
def test_a_reading_is_one_line_of_strict_json(value, expected):
    [line] = sent(value=value, sensor_id=7).splitlines()
    found = json.loads(line, parse_constant=pytest.fail)
    assert found == {"type": "t", "value": expected, "sensor_id": "7"}
    assert type(found["value"]) is type(expected)


def test_the_largest_reading_fits_a_message_with_its_timestamp():
    room = readings.BODY_BYTES_MAX - len(sent(value=""))
    assert len(sent(value="x" * room, timestamp=1798947600.25)) <= PAYLOAD_BYTES_MAX
