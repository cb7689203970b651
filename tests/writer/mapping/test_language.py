import json
from decimal import Decimal

import pytest

from tests.support.mappings import NOW, at, cells, deriver, tried
from writer.mapping.limits import NESTING_MAX, ROWS_MAX
from writer.mapping.outcome import DEAD_LETTER, EMPTY, TYPED, UNMAPPED

T = 'topic = "t"\n'
BAD = object()


@pytest.mark.parametrize(
    ("options", "sent", "stored"),
    [
        ("", '" 21.5 "', 21.5),
        ("", '"21,4"', 21.4),
        ("", '"1,234"', BAD),
        ("", '"1_000"', BAD),
        ("", '"NaN"', None),
        ("", "Infinity", None),
        ("", "1e999", None),
        ("", "9" * 400, BAD),
        ("", '{"a":1}', BAD),
        ('decimal = ","', '"1,234"', 1.234),
        ('decimal = ","', '"1.234,5"', 1234.5),
        ('decimal = ","', '"1.234"', BAD),
        ('decimal = "."', '"1,234"', 1234),
        ('decimal = "."', '"21,4"', BAD),
        ("scale = 0.1", "3", 0.3),
        ("scale = 2, offset = -40", "30", 20),
        ('unit = "°C"', '"21.5 °C"', 21.5),
        ('unit = "°C"', '"70 °F"', BAD),
        ("null = [-127, 'error'], scale = 2", "-127.0", None),
        ("words = { ON = 1, OFF = 0 }", '"off"', 0),
        ("words = { ON = 1, OFF = 0 }", '"tripped"', BAD),
        ('split = ";", part = -1', '"1;2;3"', 3),
        ('split = ";", part = 5', '"1;2;3"', None),
        ('type = "integer"', '"9007199254740993"', 9007199254740993),
        ('type = "integer"', '"0x1F"', 31),
        ('type = "integer"', "2.5", BAD),
        ('type = "integer"', str(2**63), BAD),
        ('type = "numeric", scale = 0.001', "1" * 40, Decimal("1" * 37 + ".111")),
        ('type = "boolean"', '"ON"', True),
        ('type = "boolean"', "2", BAD),
        ('type = "text"', '"007"', "007"),
        ('type = "text"', '{"a": [1]}', '{"a":[1]}'),
    ],
    ids=lambda value: str(value)[:30] if value is not BAD else "bad",
)
def test_a_value_is_converted_or_is_null_and_named_while_its_row_is_kept(options, sent, stored):
    trial = tried(T + f"fields.x = {{ {options} }}\nfields.y = {{}}", f'{{"x":{sent},"y":1}}')
    assert cells(trial.rows, "x", "y") == [(None if stored is BAD else stored, 1)]
    assert cells(trial.dead_letters, "reason", "field") == [("bad_field", "x")] * (stored is BAD)


@pytest.mark.parametrize(
    ("sent", "stored"),
    [('"1.5"', (1.5, None)), ('"idle"', (None, "idle")), ('"007"', (None, "007")), ("true", (1, "true"))],
)
def test_or_text_keeps_what_is_not_a_number(sent, stored):
    assert cells(tried(T + 'fields.x = { or_text = "word" }', f'{{"x":{sent}}}').rows, "x", "word") == [
        stored
    ]


@pytest.mark.parametrize(
    ("path", "payload"),
    [
        ('"a.b".c', '{"a.b":{"c":5},"a":{"b":{"c":6}}}'),
        ('a["{x}"][1]', '{"a":{"{x}":[4,5]}}'),
        ("a.0", '{"a":{"0":5}}'),
        ("[1]", "[4,5]"),
        ("list[name=temp].v", '{"list":[{"name":"hum","v":4},{"name":"temp","v":5}]}'),
        ("inner.v", '{"inner":"{\\"v\\":5}"}'),
        ("@", "5"),
    ],
)
def test_paths_reach_awkward_places(path, payload):
    assert cells(tried(T + f"fields.x = '{path}'", payload).rows, "x") == [5]


def test_the_first_path_that_is_present_wins_whatever_the_payloads_order():
    trial = tried(T + 'fields.x = ["a", "b"]', '[{"b":2,"a":1},{"a":1,"b":2},{"a":null,"b":2}]')
    assert cells(trial.rows, "x") == [1, 1, 2]


@pytest.mark.parametrize(
    ("settings", "payload"),
    [
        ('format = "key_value"', b'a=1,5, b="x, y";c=3'),
        ('format = "key_value"\nseparator = "&"', b"a=1.5&b=x%2C+y"),
        ('format = "key_value"\nseparator = "|"\nassign = ":"', b"a: 1.5| b: x, y"),
        ('format = "delimited"\nheader = true', b'\xef\xbb\xbfa,b\r\n\r\n1.5,"x, y"\r\n\0'),
        ('format = "delimited"\nheader = ["a", "b"]\nseparator = ";"', b"1,5;x, y"),
        ('encoding = "utf-16"', '{"a":1.5,"b":"x, y"}'.encode("utf-16")),
    ],
)
def test_text_formats_give_the_same_row(settings, payload):
    trial = tried(f'{T}{settings}\nfields = {{ a = {{}}, b = {{ type = "text" }} }}', payload)
    assert (cells(trial.rows, "a", "b"), trial.dead_letters) == ([(1.5, "x, y")], [])


def test_a_declared_encoding_keeps_its_letters():
    source = T + 'format = "value"\nencoding = "latin-1"\nfields.x = { type = "text" }'
    assert cells(tried(source, b"20 \xb0C").rows, "x") == ["20 °C"]


def test_nan_inside_a_string_is_left_alone():
    source = T + 'fields = { a = {}, b = { type = "text" } }'
    assert cells(tried(source, '{"a":nan,"b":"a \\" nan, inf"}').rows, "b") == ['a " nan, inf']


def test_a_bad_influx_line_spoils_only_itself():
    trial = tried(T + 'format = "influx"\nfields.v = "fields.v"', "m v=1\nnonsense\nm v=3")
    assert (cells(trial.rows, "v"), cells(trial.dead_letters, "line")) == ([1, 3], [2])


def test_rows_inherit_from_each_level_above():
    source = (
        T + 'rows = "racks[*].cells.{cell}"\nsensor = "{^.rack}/{cell}"\nfields = { v = "@", air = "$.air" }'
    )
    payload = '{"racks":[{"cells":{"a":1,"b":2},"rack":7},{"rack":8,"cells":{"a":3}}],"air":20}'
    assert cells(tried(source, payload).rows, "sensor", "v", "air") == [
        ("7/a", 1, 20),
        ("7/b", 2, 20),
        ("8/a", 3, 20),
    ]


def test_a_parent_with_no_elements_keeps_its_own_values():
    source = T + 'rows = "list[*]"\nfields = { v = {}, air = "$.air" }'
    assert cells(tried(source, '{"air":20,"list":[]}').rows, "v", "air") == [(None, 20)]


def test_a_fault_that_rows_inherit_is_one_dead_letter():
    source = T + 'rows = "list[*]"\ntime = "$.at"\nfields = { v = "@", air = ["$.air", "$.b"] }'
    trial = tried(source, '{"air":"x","at":"x","list":[1,2,3]}')
    assert (len(trial.rows), sorted(cells(trial.dead_letters, "reason"))) == (3, ["bad_field", "bad_time"])


def test_unread_fields_are_reported_unless_ignored():
    source = T + 'rows = "list[*]"\nignore = "$.meta"\nfields.v = "a.v"'
    payload = '{"meta":{"x":1},"new":1,"gone":null,"list":[{"a":{"v":1,"w":2}},{"a":3}]}'
    assert tried(source, payload).unread == {"new", "list[*].a.w", "list[*].a"}


@pytest.mark.parametrize(
    ("time", "sent", "expected"),
    [
        ('{ path = "t", format = "%d.%m.%y %H:%M" }', '"t":"01.03.26 11:00"', "2026-03-01T10:00:00Z"),
        ('{ path = "t", format = "%Y%m%d %H%MZ" }', '"t":"20260301 1000Z"', "2026-03-01T10:00:00Z"),
        ('"{d} {c}"', '"d":"2026-07-01","c":"12:00"', "2026-07-01T10:00:00Z"),
        ('{ path = "t", plus = "d", plus_unit = "ms" }', '"t":1772359200,"d":-500', "2026-03-01T09:59:59.5Z"),
        ('{ plus = "age", plus_unit = -60 }', '"age":2', "2026-11-30T23:58:00Z"),
        ('{ path = "t", plus = "d" }', '"t":5,"d":-500', None),
        ('{ path = "t", format = "ms" }', '"t":1772359200', None),
    ],
)
def test_times_are_read_as_declared(time, sent, expected):
    (row,) = tried(T + f'zone = "Europe/Berlin"\ntime = {time}\nfields.v = {{}}', f'{{{sent},"v":1}}').rows
    assert (at(row["time"]), row["time_source"]) == (
        (at(expected), "device") if expected else (NOW, "arrival")
    )


@pytest.mark.parametrize(
    ("arrival", "hour"), [("00:30:02", "00"), ("01:10:00", "00"), ("01:29:00", "01"), ("01:30:02", "01")]
)
def test_arrival_settles_the_repeated_autumn_hour(arrival, hour):
    source = T + 'zone = "Europe/Berlin"\ntime = "t"\nfields.v = {}'
    trial = tried(source, '{"t":"2026-10-25T02:30:00","v":1}', received_at=at(f"2026-10-25T{arrival}Z"))
    assert cells(trial.rows, "time") == [f"2026-10-25T{hour}:30:00Z"]


def test_a_local_time_with_no_zone_is_never_read_as_utc():
    trial = tried(T + 'time = "t"\nfields.v = {}', '{"t":"2026-03-01T10:00:00","v":1}')
    assert (cells(trial.rows, "time_source"), trial.dead_letters) == (["arrival"], [])


@pytest.mark.parametrize(
    ("device", "day", "stored"),
    [
        ("new-1", "05-31", (100, "10")),
        ("new-1", "06-01", (10, "10")),
        ("old", "06-01", (100, "10")),
        ("uk", "06-01", (100, "11")),
    ],
)
def test_a_rule_holds_only_for_its_devices_and_dates(device, day, stored):
    source = """
        topic = "t"
        zone = "Europe/Berlin"
        time = "t"
        fields.v = { offset = 0 }
        rules = [
            { devices = "new-*", since = 2026-06-01, fields.v = { scale = 0.1 } },
            { devices = ["uk"], zone = "Europe/London" },
        ]
    """
    (row,) = tried(source, f'{{"t":"2026-{day}T12:00:00","v":100}}', device=device).rows
    assert (row["v"], row["time"][11:13]) == stored


@pytest.mark.parametrize(
    ("managed", "given", "device"), [(True, "gw", "gw"), (False, None, "a b/ü"), (True, None, "s/a b/ü/up")]
)
def test_a_topic_level_names_the_device_only_on_a_broker_that_is_not_managed(managed, given, device):
    source = 'topic = "s/{unit#}/up"\ndevice = "{unit}"\nfields.v = {}'
    assert (
        deriver(source, managed=managed).derive("s/a b/ü/up", b'{"v":1}', NOW, given).rows[0].device == device
    )


def test_rows_that_inherit_an_id_differ_by_position_and_keep_their_identity_when_a_scale_is_fixed():
    source = T + 'rows = "list[*]"\nid = "$.n"\nfields.v = { path = "@", scale = %s }'
    wrong, fixed, changed = (
        [row.identity for row in deriver(source % scale).derive("t", payload, NOW, "d").rows]
        for scale, payload in (
            (1, b'{"n":1,"list":[5,5]}'),
            (2, b'{"list":[5,5],"n":1}'),
            (1, b'{"n":1,"list":[6,5]}'),
        )
    )
    assert wrong == fixed
    assert wrong[0].key != wrong[1].key
    assert (changed[0].key, changed[0].content == wrong[0].content) == (wrong[0].key, False)


def test_an_id_that_lacks_a_part_identifies_nothing():
    source = T + 'id = "{boot}-{n}"\nfields.v = {}'
    assert deriver(source).derive("t", b'{"boot":4,"v":1}', NOW, "d").rows[0].identity is None


def test_conditions_choose_among_many_mappings_on_one_topic():
    many = deriver(*(f"{T}when.model = {number}\nfields.v = {{}}" for number in range(30)))
    outcome = many.derive("t", b'[{"model":"17","v":1},{"model":3,"v":1},{"model":99},{"model":4}]', NOW, "d")
    assert ([row.table for row in outcome.rows], outcome.fates) == (["m17", "m3"], TYPED | UNMAPPED | EMPTY)


def test_the_higher_priority_takes_a_message_that_both_match():
    both = deriver('topic = "#"\npriority = -1\nfields.v = {}', T + "fields.v = {}")
    assert [both.derive(topic, b'{"v":1}', NOW, "d").rows[0].table for topic in "tu"] == ["m1", "m0"]


@pytest.mark.parametrize(
    ("depth", "fates"), [(NESTING_MAX, TYPED), (NESTING_MAX + 1, DEAD_LETTER), (100_000, DEAD_LETTER)]
)
def test_nesting_past_the_limit_is_a_dead_letter(depth, fates):
    payload = b'{"v":1,"x":' + b"[" * (depth - 1) + b"]" * (depth - 1) + b"}"
    outcome = deriver(T + "fields.v = {}").derive("t", payload, NOW, "d")
    assert (outcome.fates, [p.reason for p in outcome.problems]) == (fates, ["too_deep"] * (fates != TYPED))


@pytest.mark.parametrize("reading", ['rows = "a[*]"\nfields.v = "@"', "rest = true"])
def test_rows_past_the_limit_are_one_dead_letter(reading):
    outcome = deriver(T + reading).derive("t", json.dumps({"a": [1] * (ROWS_MAX + 1)}).encode(), NOW, "d")
    assert (list(outcome.rows), [(p.reason, p.mapping) for p in outcome.problems]) == (
        [],
        [("too_many_rows", "m0")],
    )


def test_a_long_text_above_many_rows_is_a_dead_letter_and_not_gigabytes():
    source = T + 'rows = "a[*]"\nfields = { v = "@", note = { path = "$.note", type = "text" } }'
    trial = tried(source, json.dumps({"note": "x" * 500_000, "a": [1] * 40_000}))
    assert (trial.rows, cells(trial.dead_letters, "reason")) == ([], ["too_many_rows"])
