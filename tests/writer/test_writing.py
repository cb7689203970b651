"""What becomes of each message, on the real servers."""

import pytest

from edge_sensor.protocol import PAYLOAD_BYTES_MAX
from tests.support.publishing import deliver, outbox_message, reading
from tests.support.stack import wait_until
from tests.support.watching import metrics


@pytest.fixture
def device(stack, request):
    class Device:
        name = request.node.name.removeprefix("test_")[:60]
        login = stack.add_device(name)

        def send(self, *payloads):
            deliver(stack, self.login, [(f"devices/{self.name}/t", payload) for payload in payloads])

        def send_numbered(self, *messages):
            deliver(stack, self.login, [outbox_message(self.name, *message) for message in messages])

        def select(self, columns, view):
            order = "id" if view == "ingest.messages" else "message_id, line"
            rows = stack.sql(f"SELECT {columns} FROM {view} WHERE device = %s ORDER BY {order}", [self.name])
            return rows if "," in columns else [row[0] for row in rows]

        def values(self):
            return self.select("value", "readings.measurements")

        def fates(self):
            return self.select("fate", "ingest.messages")

        def dead_letters(self):
            return self.select("reason, line", "ingest.dead_letters")

    return Device()


def readings(*values):
    return [reading(value) for value in values]


def test_each_message_gets_a_raw_row_and_one_fate(stack, device):
    sent = [
        b'{"type": "t", "value": 1}',
        b"",
        b'{"type": "pump", "value": {"rpm": 1}}',
        b"\xff\x00{",
        b'"\\u0000"',
    ]
    device.send(*sent, sent[2])
    assert device.select("payload", "ingest.messages")[:5] == sent
    assert device.fates() == ["typed", "empty", "unmapped", "dead_letter", "dead_letter", "unmapped"]
    assert device.select("payload_json", "ingest.messages")[:5:4] == [{"type": "t", "value": 1}, None]
    wait_until(lambda: "no mapping reads the type 'pump'" in stack.log("writer"))
    assert stack.log("writer").count("no mapping reads the type 'pump'") == 1


def test_readings_with_no_id_are_all_new_even_with_equal_bytes_and_times(device):
    same_time = {"timestamp": "2026-12-01T03:40:00Z"}
    device.send(reading(1, **same_time), reading(1, **same_time), reading(2, **same_time))
    assert device.values() == [1, 1, 2]


def test_an_id_is_stored_once_and_its_reuse_is_a_dead_letter(device):
    device.send(reading(1, id="a"), [reading(1, id="a"), reading(2, id="b"), reading(2, id="b")])
    device.send(reading(1, id="a"), reading(9, id="a"), reading(3, id="a", sensor_id="other"))
    assert device.values() == [1, 2, 3]
    assert device.fates() == ["typed", "typed", "repeat", "dead_letter", "typed"]
    assert device.dead_letters() == [("reused_id", 1)]


def test_overlapping_resends_store_each_number_once(device):
    device.send_numbered(("s", 3, readings(3, 4)), ("s", 1, readings(1, 2, 3)))
    device.send_numbered(("s", 1, readings(1, 2, 3, 4, 5)), ("s", 5, readings(5)), ("other", 1, readings(1)))
    assert device.values() == [3, 4, 1, 2, 5, 1]
    assert device.select("repeated_lines", "ingest.messages") == [None, [3], [1, 2, 3, 4], [1], None]
    assert device.dead_letters() == []


def test_a_stream_reused_for_new_content_gets_dead_letters_that_outlast_a_replay(stack, device):
    device.send_numbered(("s", 1, readings(1, 2)))
    device.send_numbered(("s", 1, readings(1, 20, 30)))
    for _ in range(2):
        assert (device.values(), device.dead_letters()) == ([1, 2, 30], [("reused_stream", 2)])
        stack.cli("replay", "--device", device.name)


def test_a_wrong_line_count_is_a_dead_letter_and_a_right_resend_is_stored(stack, device):
    deliver(stack, device.login, [(f"outbox/{device.name}/telemetry/s/1-3", '{"type": "t", "value": 1}')])
    device.send_numbered(("s", 1, [reading(1), "not json", reading(3)]))
    assert device.values() == [1, 3]
    assert device.dead_letters() == [("bad_outbox_message", None), ("malformed", 2)]


def test_more_bad_messages_than_the_window_do_not_block_a_good_one(stack, device):
    counter = 'dropless_writer_dead_letters_total{reason="malformed"}'
    before = metrics(stack, "writer")[counter]
    device.send(*["{bad"] * 25_000, reading(1))
    assert device.values() == [1]
    wait_until(lambda: metrics(stack, "writer")[counter] - before == 25_000)


def test_a_row_that_postgresql_refuses_does_not_sink_its_batch(stack, device):
    stack.sql("ALTER TABLE store.typed_1 ADD CONSTRAINT unlucky CHECK (c1 <> 13.1313) NOT VALID")
    try:
        device.send(*readings(*range(50), 13.1313, *range(50, 100)))
    finally:
        stack.sql("ALTER TABLE store.typed_1 DROP CONSTRAINT unlucky")
    assert (device.values(), device.dead_letters()) == (list(range(100)), [("refused_row", None)])
    stack.cli("dead-letters", "redrive", "--reason", "refused_row", "--device", device.name)
    assert (len(device.values()), device.dead_letters()) == (101, [])


def test_a_writer_that_starts_during_a_long_mapping_change_waits_without_crashing(stack, device):
    stack.hold("writer")
    earlier = len(stack.log("writer"))
    with stack.connect() as connection, connection.transaction():
        connection.execute("SELECT pg_advisory_xact_lock(hashtext('dropless mappings'))")
        stack.release("writer", wait=False)
        wait_until(lambda: "lock timeout" in stack.log("writer")[earlier:])
    device.send(reading(1))
    assert device.values() == [1]
    assert "Traceback" not in stack.log("writer")[earlier:]


def test_payloads_at_and_past_the_limits_end_quickly_and_others_carry_on(device):
    device.send(
        reading("x" * (PAYLOAD_BYTES_MAX - 100)),
        "[" * 400_000,
        "[" + "1," * 400_000 + "1]",
        reading(1, "t" * 201),
        reading(2),
    )
    assert device.fates() == ["typed", "dead_letter", "dead_letter", "dead_letter", "typed"]
    assert device.select("payload_json IS NULL", "ingest.messages")[1] is True
    assert len(device.dead_letters()) == 3


def test_tail_and_dead_letters_show_what_happened(stack, device):
    device.send(b"\xff{", reading(1))
    lines = stack.cli("tail", "--device", device.name, "--no-follow", "--json").stdout.splitlines()
    assert ['"payload_base64":"/3s="' in lines[0], '"fate":"typed"' in lines[1]] == [True, True]
    (group,) = stack.json("dead-letters", "list", "--device", device.name)
    assert (group["reason"], group["count"]) == ("malformed", 1)
    assert "\\xff{" in stack.cli("dead-letters", "show", group["example"]).stdout
