"""The bridge between the managed Mosquitto and Kafka."""

import time

import psutil
from kafka import KafkaConsumer

from tests.support.publishing import deliver, outbox_message, publish, reading, wait_for_messages
from tests.support.stack import wait_until
from tests.support.watching import health, metrics


def test_a_plain_consumer_in_its_own_group_reads_the_documented_record(stack):
    login, began = stack.add_device("format", "--publish", "vendor-format/#"), time.time()
    sent = [("devices/format/t", b"\x00\xff"), ("devices/format/alarms", b"fire"), ("vendor-format/x", b"")]
    deliver(stack, login, sent)
    kafka = stack.settings.kafka
    consumer = KafkaConsumer(
        "telemetry",
        "alarms",
        bootstrap_servers=f"127.0.0.1:{kafka.port}",
        security_protocol="SASL_PLAINTEXT",
        sasl_mechanism="PLAIN",
        sasl_plain_username="dropless",
        sasl_plain_password=kafka.password,
        group_id="my-own-group",
        auto_offset_reset="earliest",
        consumer_timeout_ms=60_000,
    )
    found = {}
    for record in consumer:
        headers = dict(record.headers)
        if b"format" in record.key:
            assert began <= int(headers["received_at"]) / 1e6 <= time.time()
            found[headers["mqtt_topic"].decode()] = (record.topic, record.key, record.value)
        if len(found) == 3:
            break
    consumer.close()
    assert found == {
        "devices/format/t": ("telemetry", b"format", b"\x00\xff"),
        "devices/format/alarms": ("alarms", b"format", b"fire"),
        "vendor-format/x": ("telemetry", b"vendor-format/x", b""),
    }


def test_a_retained_message_is_stored_once_however_often_the_bridge_reconnects(stack):
    login = stack.add_device("retaining")
    publish(login, [("devices/retaining/t", reading(1))], retain=True)
    wait_for_messages(stack, "retaining", 1)
    for _ in range(2):
        stack.cli("restart", "bridge")
    deliver(stack, login, [("devices/retaining/t", reading(2))])
    assert stack.sql("SELECT value FROM readings.measurements WHERE device = 'retaining' ORDER BY 1") == [
        (1,),
        (2,),
    ]


def test_what_is_published_while_the_bridge_is_away_arrives_even_at_qos_0(stack):
    login = stack.add_device("patient")
    with stack.held("bridge"):
        publish(login, [("devices/patient/t", reading(value)) for value in range(3_000)], qos=0)
    wait_for_messages(stack, "patient", 3_000)


def test_a_second_bridge_under_one_name_is_refused_and_disturbs_nothing(stack):
    lost = metrics(stack, "bridge")["dropless_bridge_sessions_lost_total"]
    port = {"DROPLESS_BRIDGE_METRICS_PORT": str(stack.settings.writer.metrics_port + 9)}
    second = stack.cli("run", "bridge", check=False, env=port)
    assert second.returncode == 1
    assert "another bridge" in second.stderr
    assert health(stack, "bridge")["sessions_lost"] == lost


def test_a_million_stock_messages_survive_a_kafka_outage_and_then_sigkill_of_mosquitto(make_stack):
    stack, count, devices = make_stack({"broker.autosave_seconds": 3600}), 1_000_000, 40
    logins = stack.json("device", "add", *(f"stock-{number}" for number in range(devices)))
    bridge = psutil.Process(stack.pid("bridge"))
    with stack.held("kafka"):
        for first, login in enumerate(logins):
            topic = f"devices/{login['device']}/t"
            publish(
                login, ((topic, b'{"type":"t","value":%d}' % value) for value in range(first, count, devices))
            )
        publish(logins[0], [outbox_message("stock-0", "s", 1, [reading(None)])])
        wait_until(lambda: health(stack, "bridge")["spooled_messages"] == count, what="the spool to fill")
        stack.kill("mosquitto")
        assert metrics(stack, "bridge")["dropless_bridge_receipts_total"] == 0
    wait_until(lambda: stack.value("SELECT sum(next_offset) FROM ingest.offsets") > count, timeout=200)
    wait_until(lambda: health(stack, "bridge")["spooled_messages"] == 0, what="the spool to empty")
    assert stack.sql("SELECT count(*), count(DISTINCT value) FROM readings.measurements") == [(count, count)]
    assert bridge.memory_info().rss < 150e6
