"""`init --mqtt`: a broker that the user already runs."""

import time

import pytest

from tests.support.device_cases import CASES, MAPPINGS
from tests.support.publishing import OwnBroker, publish
from tests.support.stack import wait_until
from tests.support.watching import health

KEEPALIVE_SECONDS = 10  # The least that Mosquitto can demand.


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    made = OwnBroker(tmp_path_factory.mktemp("broker"), f"max_keepalive {KEEPALIVE_SECONDS}\n")
    yield made
    made.stop()


@pytest.fixture(scope="module")
def stack(make_module_stack, broker):
    """Its first tries to connect fail, since the broker starts later."""
    filters = ["--subscribe", "#", "--subscribe", "home/+/t", "--exclude", "home/private/#"]
    made = make_module_stack(
        {"writer.time_past_days": 50 * 365}, flags=["--mqtt", broker.url, *filters], start=False
    )
    starting = made.popen("up", "--detach")
    wait_until(lambda: "refused" in str(health(made, "bridge")["problem"]))
    broker.start()
    starting.wait()
    made.wait_ready()
    return made


def payloads(stack, topic):
    return [
        row[0]
        for row in stack.sql("SELECT payload FROM ingest.messages WHERE topic = %s ORDER BY id", [topic])
    ]


def test_overlapping_filters_store_a_message_once_and_excluded_topics_not_at_all(stack, broker):
    publish(broker.login, [("home/private/t", "0"), ("home/hall/t", "1"), ("home/hall/t", "2")])
    wait_until(lambda: b"2" in payloads(stack, "home/hall/t"))
    assert (payloads(stack, "home/hall/t"), payloads(stack, "home/private/t")) == ([b"1", b"2"], [])


def test_intake_goes_on_after_the_broker_restarts(stack, broker):
    broker.stop()
    broker.start()
    publish(broker.login, [("home/restart", "1")])
    wait_until(lambda: payloads(stack, "home/restart") == [b"1"])


def test_a_kafka_outage_longer_than_the_keepalive_does_not_cost_the_connection(stack, broker):
    stack.wait_ready()
    connections = broker.log.read_text().count(" as dropless-")
    with stack.held("kafka"):
        publish(broker.login, [("home/outage", "1")])
        time.sleep(1.5 * KEEPALIVE_SECONDS + 2)  # The length of the outage is what is tested.
    wait_until(lambda: payloads(stack, "home/outage") == [b"1"])
    assert broker.log.read_text().count(" as dropless-") == connections


def test_a_message_too_large_for_kafka_is_a_dead_letter_and_blocks_nothing(stack, broker):
    publish(broker.login, [("home/camera", b"x" * 3_000_000), ("home/camera", "after")])
    wait_until(lambda: b"after" in payloads(stack, "home/camera"))
    letters = (
        "SELECT reason, detail LIKE '3000000 bytes%' FROM ingest.dead_letters WHERE topic = 'home/camera'"
    )
    assert stack.sql(letters) == [("too_large", True)]
    stack.cli("replay", "--from", "raw")
    assert stack.sql(letters) == [("too_large", True)]


def test_real_devices_messages_are_stored_byte_for_byte_and_typed_once_their_mappings_arrive(stack, broker):
    def stored():
        return stack.sql(
            "SELECT topic, payload, fate, id FROM ingest.messages WHERE topic NOT LIKE 'home/%%'"
        )

    publish(broker.login, [(case.topic, case.payload) for case in CASES])
    wait_until(lambda: len(stored()) == len(CASES))
    for name, source in MAPPINGS.items():
        (stack.folder / "mappings" / f"{name}.toml").write_text(source)
    stack.cli("mapping", "apply")
    found = {(topic, payload): (fate, message_id) for topic, payload, fate, message_id in stored()}
    for case in CASES:
        fate, message_id = found[case.topic, case.payload]
        assert fate == case.fate, case.name
        if case.rows:
            rows = stack.value(f"SELECT count(*) FROM readings.{case.table} WHERE message_id = {message_id}")
            assert rows == len(case.rows), case.name
    assert (
        stack.value(
            "SELECT state FROM fleet.devices WHERE device = 'pump-plug' AND last_heard_at IS NOT NULL"
        )
        == "unregistered"
    )


def test_status_says_when_that_broker_drops_messages(stack, broker):
    with stack.held("bridge"):
        publish(broker.login, [("home/flood", str(number)) for number in range(1_200)])
    wait_until(lambda: health(stack, "bridge")["broker_dropped"] >= 200)
    wait_until(lambda: "dropped" in stack.cli("status", check=False).stdout)
