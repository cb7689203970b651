import json
import tomllib
from decimal import Decimal

import pytest

from tests.support.mappings import NOW, at, cells, tried
from tests.support.unseen_devices import UNSEEN
from writer.mapping.inference.kinds import sort_into_kinds
from writer.mapping.inference.writing import infer_mapping
from writer.mapping.samples import Sample


def inferred(*messages, zone=None, **narrowing):
    samples = [Sample(topic, payload.encode()) for topic, payload in messages]
    return infer_mapping(sort_into_kinds(samples, **narrowing), zone=zone)


@pytest.mark.parametrize("family", UNSEEN)
def test_inference_alone_keeps_the_values_and_finds_the_time(family):
    case = UNSEEN[family]
    source = inferred((case.topic, case.payload), zone="Europe/Berlin")
    trial = tried(source, case.payload, case.topic)
    stored = [value for row in trial.rows for key, value in row.items() if key not in ("time", "sensor")]
    assert [value for value in case.values if value not in stored] == [], source
    assert (trial.dead_letters, trial.unread, len(trial.rows)) == ([], set(), case.rows), source
    assert at(trial.rows[0]["time"]) == (at(case.time) if case.time else NOW), source


def test_whole_samples_make_a_float_column_that_takes_fractions_from_sibling_units():
    source = inferred(("tele/plug-1/SENSOR", '{"Power":87}'))
    assert cells(tried(source, '{"Power":87.6}', "tele/plug-2/SENSOR").rows, "sensor", "power") == [
        ("plug-2", 87.6)
    ]


def test_an_id_is_never_guessed():
    assert "id" not in tomllib.loads(inferred(("a/b", '{"id":7,"message_id":"x1","uuid":"u","v":1}')))


def test_a_zone_is_never_guessed_but_asked_for():
    payload = '{"time":"2026-03-01T11:00:00","v":1}'
    source = inferred(("t", payload))
    assert "# zone = " in source
    assert cells(tried(source, payload).rows, "time_source") == ["arrival"]


def test_an_ambiguous_date_stays_text_and_each_offered_line_works():
    payload = '{"time":"01/03/2026 11:00:00","v":1}'
    source = inferred(("t", payload), zone="UTC")
    assert cells(tried(source, payload).rows, "time_source", "time_value") == [
        ("arrival", "01/03/2026 11:00:00")
    ]
    offers = [line for line in source.splitlines() if line.startswith("# time = ")]
    times = [tried(source.replace(offer, offer[2:]), payload).rows[0]["time"] for offer in offers]
    assert times == ["2026-03-01T11:00:00Z", "2026-01-03T11:00:00Z"]


def test_a_comma_before_three_digits_is_not_guessed():
    source = inferred(("t", '{"kwh":"1,234"}'))
    assert cells(tried(source, '{"kwh":"1,234"}').rows, "kwh") == ["1,234"]


def test_big_integers_stay_exact():
    payload = '{"octets":18446744073709550001}'
    assert cells(tried(inferred(("t", payload)), payload).rows, "octets") == [Decimal(18446744073709550001)]


def test_keys_that_fold_into_one_name_keep_their_values():
    long = "x" * 40
    reading = {"p": 1, "P": 2, f"{long}a{long}": 3, f"{long}b{long}": 4, "order": 5, "device": 6, "xmin": 7}
    (row,) = tried(inferred(("t", json.dumps(reading))), json.dumps(reading)).rows
    assert [value for value in row.values() if type(value) is float] == [1, 2, 3, 4, 5, 6, 7]


def test_more_keys_than_columns_all_keep_their_values():
    payload = json.dumps({f"register_{n}": n + 0.5 for n in range(600)})
    rows = tried(inferred(("t", payload)), payload).rows
    assert sorted(v for row in rows for v in row.values() if type(v) is float) == [
        n + 0.5 for n in range(600)
    ]


def test_mixed_samples_become_shapes_of_one_mapping():
    messages = [
        ("tele/a1/SENSOR", '{"Power":5}'),
        ("tele/a1/LWT", "Online"),
        ("tele/a1/STATE", '{"Power":"ON"}'),
    ]
    source = inferred(*messages)
    for (topic, payload), value in zip(messages, (5, "Online", "ON"), strict=True):
        trial = tried(source, payload, topic)
        assert (value in trial.rows[0].values(), trial.dead_letters) == (True, [])


def test_an_object_valued_reading_gets_a_mapping_by_type_that_keeps_the_contracts_names():
    reading = '{"type":"drive","value":{"rpm":900},"sensor_id":"left","timestamp":"2026-03-01T10:00:00Z"}'
    source = inferred(("outbox/d/telemetry/s/1-2", reading + '\n{"type":"temperature","value":2}'))
    assert cells(tried(source, reading, "devices/e/telemetry").rows, "time", "sensor", "rpm") == [
        ("2026-03-01T10:00:00Z", "left", 900)
    ]


def test_the_topic_filter_says_which_levels_vary():
    source = inferred(("site/north/data", '{"v":1}'), ("other", "1"), topic_filter="site/+/data")
    assert tomllib.loads(source)["topic"] == "site/{unit}/data"


def test_one_garbled_sample_does_not_hide_the_time():
    messages = [("t", f'{{"time":{time},"v":1}}') for time in [1772359200] * 9 + ['"??"']]
    assert tomllib.loads(inferred(*messages))["time"]["path"] == "time"
