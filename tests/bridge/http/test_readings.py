import json

import pytest

from bridge.http.admission import DEVICE_HELD_BYTES_MAX, Admission
from bridge.http.readings import READINGS_MAX, checked_payloads
from bridge.http.refusal import Refusal
from edge_sensor.protocol import LINES_MAX, PAYLOAD_BYTES_MAX

GOOD = b'{"type":"t","value":1.10}'


def refusal_of(body):
    with pytest.raises(Refusal) as caught:
        checked_payloads(body)
    return caught.value


def test_a_batch_that_fits_keeps_the_devices_own_bytes():
    body = (
        b'\xef\xbb\xbf[ {"type": "t", "value": null, "id": 7, "timestamp": "1798990000", "more": 1}\r\n]\r\n'
    )
    assert checked_payloads(body) == (1, [body])


@pytest.mark.parametrize(("count", "padding"), [(25_000, 0), (50, 100_000)])
def test_a_large_batch_is_cut_between_readings_which_keep_their_bytes(count, padding):
    items = [b'{"type":"t", "value":%d.10,"p":"%s"}' % (number, b"x" * padding) for number in range(count)]
    counted, payloads = checked_payloads(b"[" + b",".join(items) + b"]")
    assert counted == count
    assert b",".join(payload[1:-1] for payload in payloads) == b",".join(items)
    assert all(len(one) <= PAYLOAD_BYTES_MAX and len(json.loads(one)) <= LINES_MAX for one in payloads)


@pytest.mark.parametrize(
    ("reading", "field"),
    [
        ('{"value": 1}', "type"),
        ('{"type": "", "value": 1}', "type"),
        ('{"type": "a\\u0000", "value": 1}', "type"),
        ('{"type": "t"}', "value"),
        ('{"type": "t", "value": [1]}', "value"),
        ('{"type": "t", "value": NaN}', "value"),
        ('{"type": "t", "value": 1e999}', "value"),
        ('{"type": "t", "value": 1, "timestamp": "yesterday"}', "timestamp"),
        ('{"type": "t", "value": 1, "timestamp": true}', "timestamp"),
        ('{"type": "t", "value": 1, "id": {}}', "id"),
        ("5", None),
    ],
)
def test_an_invalid_reading_is_named_by_index_and_field(reading, field):
    refusal = refusal_of(b"[%s,%s]" % (GOOD, reading.encode()))
    [detail] = refusal.body["detail"]
    assert (refusal.status, detail["index"], detail["field"]) == (422, 1, field)


@pytest.mark.parametrize(
    ("body", "status"),
    [
        (b"", 422),
        (GOOD, 422),
        (b"[" * 100_000, 422),
        (b'[{"type":"\xff","value":1}]', 422),
        (b'[{"type":"t","value":{"a":NaN}}]', 422),
        (b"[" + b",".join([GOOD] * (READINGS_MAX + 1)) + b"]", 413),
        (b'[{"type":"t","value":"%s"}]' % (b"x" * PAYLOAD_BYTES_MAX), 413),
    ],
    ids=range(7),
)
def test_a_body_that_is_no_batch_or_too_large_is_refused(body, status):
    assert refusal_of(body).status == status


def test_one_devices_flood_is_refused_until_retry_after_and_spares_the_others():
    admission = Admission(requests_per_second=2)
    for _ in range(20):
        admission.admit("loud", now=0)
    with pytest.raises(Refusal) as caught:
        admission.admit("loud", now=0)
    assert caught.value.status == 429
    admission.admit("quiet", now=0)
    admission.admit("loud", now=int(caught.value.headers["Retry-After"]))


def test_bodies_in_progress_are_bounded_for_each_device_and_in_all():
    admission = Admission(requests_per_second=1)
    admission.hold("a", DEVICE_HELD_BYTES_MAX)
    with pytest.raises(Refusal, match="too many large"):
        admission.hold("a", 1)
    admission.hold("b", DEVICE_HELD_BYTES_MAX)
    with pytest.raises(Refusal, match="busy"):
        admission.hold("c", 1)
    admission.release("a", 1)
    admission.hold("c", 1)
