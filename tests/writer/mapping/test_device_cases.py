import pytest

from tests.support.device_cases import CASES, MAPPINGS
from tests.support.mappings import FUTURE_US, NOW, PAST_US, at
from writer.mapping.builtin import builtin_names, builtin_source
from writer.mapping.compiling import check_no_overlap, compile_mapping
from writer.mapping.deriver import Deriver
from writer.mapping.outcome import DEAD_LETTER, EMPTY, TYPED, UNMAPPED

COMPILED = {name: compile_mapping(source, name) for name, source in MAPPINGS.items()}
DERIVER = Deriver(list(COMPILED.values()), past_us=PAST_US, future_us=FUTURE_US, managed_broker=True)
FATES = {"empty": EMPTY, "unmapped": UNMAPPED, "dead_letter": DEAD_LETTER, "typed": 0}


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_each_awkward_message_gives_its_rows(case):
    outcome = DERIVER.derive(case.topic, case.payload, NOW, "gateway")
    assert outcome.fates == FATES[case.fate] | (TYPED if case.rows else 0)
    names = [column.name for column in COMPILED[case.table].columns]
    for row, expected in zip(outcome.rows, case.rows, strict=True):
        assert (row.table, row.device) == (case.table, "gateway")
        assert (row.time, row.device_time) == (
            (at(expected["time"]), True) if "time" in expected else (NOW, False)
        )
        found = dict(zip(names, row.values, strict=True)) | {
            "sensor": row.sensor,
            "time": expected.get("time"),
        }
        assert {key: found[key] for key in expected} == expected


def test_the_built_in_mappings_can_be_applied_together_and_beside_a_users_own():
    assert (
        set(builtin_names())
        == {"tasmota", "zigbee2mqtt", "shelly", "esphome", "ttn", "senml"}
        < set(COMPILED)
    )
    check_no_overlap(COMPILED.values())


def test_only_tasmota_asks_for_a_zone():
    asking = [name for name in builtin_names() if compile_mapping(builtin_source(name), name).needs_zone]
    assert asking == ["tasmota"]


def test_a_name_that_is_not_built_in_gives_nothing():
    assert builtin_source("../model") is None


@pytest.mark.parametrize("topic", ["devices/events/rpc", "devices/sensor/x/state"])
def test_a_leading_wildcard_leaves_the_contracts_topics_alone(topic):
    (row,) = DERIVER.derive(topic, b'{"type":"t","value":1}', NOW, "d").rows
    assert row.table == "measurements"
