import json

import pytest

from tests.support.mappings import NOW, as_bytes, at, deriver
from writer.mapping.limits import READINGS_MAX
from writer.mapping.outcome import DEAD_LETTER, EMPTY, TYPED, UNMAPPED

OUTBOX = "outbox/d/telemetry/s/1-3"
DRIVE = 'type = "drive"\nfields.rpm = "value.rpm"'


def derive(payload, *mappings, topic="devices/d/telemetry"):
    return deriver(*mappings).derive(topic, as_bytes(payload), NOW, "d")


def reading(**fields):
    return json.dumps({"type": "t", "value": 1} | fields)


@pytest.mark.parametrize(
    ("value", "stored"),
    [
        (21.5, (21.5, None)),
        (2**53, (2.0**53, None)),
        (2**53 + 1, (2.0**53, "9007199254740993")),
        (10**400, (None, str(10**400))),
        (True, (1.0, "true")),
        (False, (0.0, "false")),
        ("21.5", (None, "21.5")),
        ("a\0b\ud800\0", (None, "a\ufffdb\ufffd")),
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_a_scalar_value_is_stored_without_loss(value, stored):
    assert [row.values for row in derive(reading(value=value)).rows] == [stored]


@pytest.mark.parametrize(
    "payload", ["", " \n", "null", "[]", reading(value=None), '{"type":"t","value":-nan}']
)
def test_nothing_to_store_is_empty_and_no_dead_letter(payload):
    assert derive(payload).fates == EMPTY


@pytest.mark.parametrize(
    "stamp",
    [
        "2026-03-01T10:00:00Z",
        "2026-03-01 11:00:00+01:00",
        "2026/03/01 10:00:00 UTC",
        "2026-03-01T10:00:00.000000999z",
        "1772359200",
        1772359200.0,
        *(1772359200 * 1000**power for power in range(4)),
    ],
)
def test_every_spelling_of_an_instant_gives_the_same_time(stamp):
    (row,) = derive(reading(timestamp=stamp)).rows
    assert (row.time, row.device_time) == (at("2026-03-01T10:00:00Z"), True)


@pytest.mark.parametrize(
    "stamp", [0, -5, 1e300, 2**31 - 1, "2026-12-01T00:10:01Z", "2026-03-01T10:00:00", ""]
)
def test_an_implausible_or_zoneless_time_gives_way_to_arrival(stamp):
    outcome = derive(reading(timestamp=stamp))
    assert (outcome.fates, outcome.rows[0].time, outcome.rows[0].device_time) == (TYPED, NOW, False)


def test_an_unreadable_time_keeps_the_row_and_is_named():
    outcome = derive(reading(timestamp="yesterday"))
    assert ([row.time for row in outcome.rows], [p.field for p in outcome.problems]) == ([NOW], ["timestamp"])


@pytest.mark.parametrize(
    ("payload", "reason", "field"),
    [
        ('{"type":"t"', "malformed", None),
        ("21.5", "breaks_contract", None),
        ('{"value":1}', "breaks_contract", "type"),
        ('{"type":"t"}', "breaks_contract", "value"),
        (reading(value=[1]), "breaks_contract", "value"),
        (reading(sensor_id="x" * 201), "bad_name", "sensor_id"),
        (reading(id={}), "bad_name", "id"),
    ],
)
def test_what_breaks_the_contract_is_a_dead_letter(payload, reason, field):
    outcome = derive(payload)
    assert (outcome.fates, [(p.reason, p.field) for p in outcome.problems]) == (
        DEAD_LETTER,
        [(reason, field)],
    )


@pytest.mark.parametrize("bad", ["{", reading() + " " + reading(), "[" * 5000])
def test_a_bad_outbox_line_spoils_only_itself(bad):
    outcome = derive(f"{reading()}\r\n\n{bad}\n{reading()}\n", topic=OUTBOX)
    assert ([row.line for row in outcome.rows], [p.line for p in outcome.problems]) == ([1, 3], [2])


def test_the_elements_of_a_near_json_array_each_have_their_fate():
    outcome = derive(f'\ufeff[{reading()},{{"type":"t","value":nan}},{reading(value={"a": 1})},7]\0')
    assert (outcome.fates, outcome.unmapped_types) == (TYPED | EMPTY | UNMAPPED | DEAD_LETTER, ["t"])
    assert [problem.line for problem in outcome.problems] == [4]


def test_too_many_readings_are_one_dead_letter():
    outcome = derive("[" + ",".join([reading()] * (READINGS_MAX + 1)) + "]")
    assert (list(outcome.rows), [p.reason for p in outcome.problems]) == ([], ["too_many_rows"])


def test_copies_of_a_reading_share_an_identity_however_they_are_spelt():
    first, copy, other = (
        derive(payload).rows[0].identity
        for payload in (reading(id=7), '[{ "id":"7", "value":1.0, "type":"t" }]', reading(id=7, value=2))
    )
    assert first == copy
    assert (other.key, other.content == first.content) == (first.key, False)


@pytest.mark.parametrize("given", [b'""', b'"\xff"', b"1e30"])
def test_an_id_that_could_equal_another_identifies_nothing(given):
    assert derive(b'{"type":"t","value":1,"id":%s}' % given).rows[0].identity is None


@pytest.mark.parametrize(("topic", "form"), [(OUTBOX, "{}\n{}\n{}"), ("devices/d/x", "[{},{},{}]")])
def test_a_mapping_by_type_takes_its_readings_with_the_contracts_time_sensor_and_id(topic, form):
    drive = reading(type="drive", value={"rpm": 9, "amps": 2}, timestamp=1772359200, sensor_id="left", id="a")
    outcome = derive(form.format(reading(), drive, reading(type="fan", value={"rpm": 1})), DRIVE, topic=topic)
    plain, mapped = outcome.rows
    assert (plain.table, outcome.unmapped_types, outcome.unread) == (
        "measurements",
        ["fan"],
        [("m0", "value.amps")],
    )
    assert (mapped.table, mapped.line, mapped.sensor, mapped.values) == ("m0", 2, "left", (9.0,))
    assert (mapped.time, mapped.identity is None) == (at("2026-03-01T10:00:00Z"), False)


def test_a_mapping_by_type_goes_before_the_contract_for_scalars_too():
    (row,) = derive(reading(value=215), 'type = "t"\nfields.celsius = { path = "value", scale = 0.1 }').rows
    assert (row.table, row.values) == ("m0", (21.5,))


def test_a_mapping_by_topic_reads_each_outbox_line_and_leaves_the_rest_to_the_contract():
    source = 'topic = "outbox/+/telemetry/#"\nwhen.v = { exists = true }\nfields.v = {}'
    outcome = derive(f'{{"v":1}}\n{reading()}\n{{"v":3}}', source, topic=OUTBOX)
    assert [(row.table, row.line) for row in outcome.rows] == [("m0", 1), ("measurements", 2), ("m0", 3)]
