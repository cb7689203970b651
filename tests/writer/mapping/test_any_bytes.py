"""Whatever arrives ends with a fate, in rows that PostgreSQL will take."""

import json
import math
from decimal import Decimal
from unittest.mock import patch

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from core.contract import outbox_lines
from edge_sensor.protocol import NAME_CHARS_MAX
from tests.support.device_cases import CASES, MAPPINGS
from tests.support.mappings import FUTURE_US, NOW, PAST_US
from tests.support.unseen_devices import UNSEEN
from writer.mapping.compiling import compile_mapping
from writer.mapping.deriver import Deriver
from writer.mapping.inference.kinds import sort_into_kinds
from writer.mapping.inference.writing import infer_mapping
from writer.mapping.outcome import DEAD_LETTER, REASONS, REPEAT, TYPED
from writer.mapping.samples import Sample

MORE = {
    "nested": 'type = "t"\nrows = "value.{k}[zip]"\nrest = true\nfields.n = { type = "numeric" }',
    "flat": """
        type = "f"
        ignore = "value.extra"
        [fields]
        a = "value.a"
        b = { path = "value.b", or_text = "word", scale = 2 }
        c = { path = "value.in.c", type = "boolean" }
    """,
    "pairs": """
        topic = "pairs"
        format = "key_value"
        id = "id"
        zone = "Europe/Berlin"
        time = { path = "t", format = "%d/%m/%Y %H:%M", plus = "n" }
        fields.v = { type = "integer", scale = 1e300 }
    """,
}
COMPILED = {name: compile_mapping(source, name) for name, source in (MAPPINGS | MORE).items()}
DERIVER = Deriver(list(COMPILED.values()), past_us=PAST_US, future_us=FUTURE_US, managed_broker=False)
with patch("writer.mapping.deriver.shortcut_for", return_value=None):
    LONG_WAY = Deriver(list(COMPILED.values()), past_us=PAST_US, future_us=FUTURE_US, managed_broker=False)
PYTHON_TYPES = {"float": float, "integer": int, "numeric": Decimal, "text": str, "boolean": bool}

READING = b'{"type":"t","value":{"a":{"n":[1,2]}},"timestamp":"2026-03-01T10:00:00Z","id":"a"}'
PLAIN = b'{"type":"u","value":"x","timestamp":1772359200,"sensor_id":"s","id":"a"}'
SEEDS = [(case.topic, case.payload) for case in CASES] + [
    ("devices/d/telemetry", b"[%s,%s]" % (READING, PLAIN)),
    ("outbox/d/telemetry/s/1-2", b"%s\n%s" % (READING, PLAIN)),
    ("devices/d/telemetry", PLAIN),
    ("devices/d/telemetry", b'{"type":"f","value":{"a":1,"b":2,"in":{"c":1,"d":4},"extra":5},"sensor_id":6}'),
    ("devices/d/telemetry", b'{"type":"f","value":{"a":1.5},"timestamp":1772359200,"id":null,"new":1}'),
    ("pairs", b't="01/03/2026 10:00" n=5 v=0 id=4'),
]
ODD_VALUES = [
    None, True, 0, -1, 1e308, 2**63, 10**400, math.nan, "", "\0", "a\0b", "\ud800", "x" * 300, "1e999",
    "1,234", "0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59", "{", '{"a":1}', [], {}, [[1]],
    {"seconds": None}, json.loads("[" * 70 + "]" * 70),
]  # fmt: skip
KEYS = st.sampled_from(
    ["type", "value", "id", "t", "v", "n", "name", "time", "", "a.b", "\ud800", "\0", "{", "0"]
)
JSON_VALUES = st.recursive(
    st.sampled_from([*ODD_VALUES, 1772359200, 2.5]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4),
    max_leaves=8,
)
SETTINGS = {
    "derandomize": True,
    "database": None,
    "deadline": None,
    "suppress_health_check": list(HealthCheck),
}


@st.composite
def messages(draw, seeds):
    topic, payload = draw(st.sampled_from(seeds))
    match draw(st.integers(0, 4)):
        case 0:
            topic = draw(
                st.text("ab/+#{}=&$ é", min_size=1, max_size=8) | st.sampled_from(seeds).map(lambda s: s[0])
            )
        case 1:
            payload = draw(st.binary(max_size=30))
        case 2:
            payload = json.dumps(draw(JSON_VALUES)).encode()
        case _:
            start = draw(st.integers(0, len(payload)))
            insert = draw(
                st.binary(max_size=3) | st.sampled_from([b"\0", b"\n", b"9" * 30, b"\\ud800", b'"'])
            )
            payload = payload[:start] + insert + payload[start + draw(st.integers(0, 3)) :]
    return topic, payload


def with_each_part_replaced(value):
    yield from ODD_VALUES
    for key, item in (
        value.items() if type(value) is dict else enumerate(value) if type(value) is list else ()
    ):
        for replaced in with_each_part_replaced(item):
            changed = value.copy()
            changed[key] = replaced
            yield changed


def assert_storable(text, limit=None):
    if text is not None:
        assert b"\0" not in text.encode() and len(text) <= (limit or len(text))


def assert_sound(outcome, mappings):
    assert 0 < outcome.fates < REPEAT
    assert bool(outcome.fates & TYPED) == bool(outcome.rows)
    assert bool(outcome.fates & DEAD_LETTER) == bool(outcome.problems)
    for row in outcome.rows:
        assert NOW - PAST_US <= row.time <= NOW + FUTURE_US and type(row.time) is int
        assert row.device and 0 < row.line < 2**15 and (row.device_time or row.time == NOW)
        for name in (row.device, row.sensor, row.type):
            assert_storable(name, NAME_CHARS_MAX)
        assert_storable(row.identity and row.identity.key)
        types = [c.type for c in mappings[row.table].columns] if row.table in mappings else ["float", "text"]
        for value, kind in zip(row.values, types, strict=True):
            assert value is None or type(value) is PYTHON_TYPES[kind]
            assert type(value) is not float or math.isfinite(value)
            assert_storable(value if kind == "text" else None)
    for problem in outcome.problems:
        assert problem.reason in REASONS
        assert_storable(problem.detail + (problem.field or ""))
    for text in (*outcome.unmapped_types, *(path for _, path in outcome.unread)):
        assert_storable(text)


def assert_sound_either_way(topic, payload):
    """The shortcut for simple shapes must never change an outcome."""
    short, long = (deriver.derive(topic, payload, NOW, None) for deriver in (DERIVER, LONG_WAY))
    assert_sound(short, COMPILED)
    assert (short.fates, short.rows, short.problems) == (long.fates, long.rows, long.problems)
    assert sorted(short.unread) == sorted(long.unread)


@settings(max_examples=1000, **SETTINGS)
@given(messages(SEEDS))
def test_any_bytes_on_any_topic_end_with_a_fate(message):
    assert_sound_either_way(*message)


def test_any_odd_value_in_any_place_ends_with_a_fate():
    tried = 0
    for topic, payload in SEEDS:
        try:
            document = json.loads(payload)
        except ValueError:
            continue
        for changed in with_each_part_replaced(document):
            assert_sound_either_way(topic, json.dumps(changed).encode())
            tried += 1
    assert tried > 3000


@settings(max_examples=200, **SETTINGS)
@given(messages([seed for seed in SEEDS if seed[0].startswith(("devices", "outbox"))]))
def test_an_outbox_line_has_the_fate_that_it_would_have_alone(message):
    lines = outbox_lines(b"\n".join([PLAIN, message[1], PLAIN]))
    topic = "outbox/d/telemetry/s/1-3"
    together = DERIVER.derive(topic, b"\n".join(lines), NOW, "d")
    alone = [DERIVER.derive(topic, line, NOW, "d") for line in lines]
    assert [(row.line, row.values) for row in together.rows] == [
        (line, row.values) for line, outcome in enumerate(alone, 1) for row in outcome.rows
    ]
    assert {p.line for p in together.problems} == {
        n for n, outcome in enumerate(alone, 1) if outcome.problems
    }


@settings(max_examples=300, **SETTINGS)
@given(
    st.lists(
        messages(SEEDS + [(c.topic, c.payload.encode()) for c in UNSEEN.values()]), min_size=1, max_size=3
    )
)
def test_whatever_the_samples_inference_writes_a_mapping_that_runs_on_them(samples):
    kinds = sort_into_kinds([Sample(*sample) for sample in samples])
    if kinds:
        mapping = compile_mapping(infer_mapping(kinds), "m")
        deriver = Deriver([mapping], past_us=PAST_US, future_us=FUTURE_US, managed_broker=False)
        for sample in samples:
            assert_sound(deriver.derive(*sample, NOW, None), {"m": mapping})
