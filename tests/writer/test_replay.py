"""A wrong mapping is fixed by replay, under live traffic, with two writers."""

import threading
import time
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from core.kafka import Admin
from tests.support.publishing import deliver, outbox_message, publish, reading
from tests.support.stack import wait_until

START = datetime.now(UTC).replace(microsecond=0) - timedelta(days=3)


@pytest.fixture(scope="module")
def stack(make_module_stack):
    return make_module_stack({"writer.processes": 2})


def apply(stack, name, source, **options):
    path = stack.folder / "mappings" / f"{name}.toml"
    path.write_text(source)
    return stack.cli("mapping", "apply", path, **options)


def meter_mapping(kind, scale, zone):
    return f"""
        type = "{kind}"
        time = "value.at"
        zone = "{zone}"
        fields.energy = {{ path = "value.wh", scale = {scale} }}
    """


def meter_reading(kind, number, **more):
    local = (START + timedelta(seconds=number)).astimezone(ZoneInfo("Asia/Tokyo"))
    return reading({"wh": number, "at": f"{local:%Y-%m-%dT%H:%M:%S}"}, kind, **more)


def caught_up(stack):
    with Admin(stack.settings.kafka, timeout=30) as admin:
        return stack.value("SELECT sum(next_offset) FROM ingest.offsets") == sum(admin.end_offsets().values())


@pytest.mark.parametrize("source", ["kafka", "raw"])
def test_a_fixed_mapping_gives_the_table_that_the_right_one_gave_all_along(stack, source):
    wrong, right = f"wrong_{source}", f"right_{source}"
    apply(stack, right, meter_mapping(right, 0.001, "Asia/Tokyo"))
    apply(stack, wrong, meter_mapping(wrong, 1, "America/Chicago"))
    logins = stack.json("device", "add", *(f"{source}-{number}" for number in range(6)))
    rounds, stop, counts = [], threading.Event(), []

    def send_round():
        """Each outbox message repeats half of the last, and each reading with an id is sent twice."""
        first = 10 * len(rounds) + 1
        for login in logins:
            device, messages = login["device"], []
            for kind in (wrong, right):
                messages.append(
                    outbox_message(
                        device, kind, first, [meter_reading(kind, n) for n in range(first, first + 20)]
                    )
                )
                messages += [
                    (f"devices/{device}/t", meter_reading(kind, first, id=str(first), sensor_id="stock"))
                ] * 2
            publish(login, messages)
        rounds.append(first)

    def keep_sending_and_reading():
        while not stop.wait(0.02):
            send_round()
            counts.append(
                stack.sql(f"SELECT count(*), count(DISTINCT (message_id, line)) FROM readings.{wrong}")[0]
            )

    def table(name):
        return stack.sql(
            f"SELECT time, device, sensor, energy, time_source FROM readings.{name} ORDER BY 1, 2, 3"
        )

    for _ in range(30):
        send_round()
    wait_until(lambda: len(table(wrong)) == len(table(right)) == 6 * (11 * 30 + 10))
    assert table(wrong) != table(right)
    traffic = threading.Thread(target=keep_sending_and_reading)
    traffic.start()
    try:
        assert (
            f"dropless replay {wrong}"
            in apply(stack, wrong, meter_mapping(wrong, 0.001, "Asia/Tokyo")).stdout
        )
        if source == "raw":
            with Admin(stack.settings.kafka, timeout=30) as admin:
                admin.delete_before(
                    {
                        (t, p): at
                        for t, p, at in stack.sql(
                            "SELECT kafka_topic, kafka_partition, next_offset FROM ingest.offsets"
                        )
                    }
                )
            assert "no longer holds" in stack.cli("replay", wrong, "--from", "kafka", check=False).stderr
        preview = stack.json("replay", wrong, "--dry-run")
        summary = stack.json("replay", wrong)
    finally:
        stop.set()
        traffic.join()
    example = preview["examples"][0]
    assert example["after"]["energy"] == pytest.approx(example["before"]["energy"] / 1000)
    assert preview["rows_changed"] == summary["rows_changed"] >= 6 * 11 * 30
    assert summary["sources"][source] >= 6 * 3 * 30
    wait_until(lambda: len(table(right)) == 6 * (11 * len(rounds) + 10) and caught_up(stack))
    assert table(wrong) == table(right)
    assert all(rows == distinct for rows, distinct in counts)
    assert counts == sorted(counts)
    again = stack.json("replay", wrong)
    assert (again["rows_changed"], again["rows_added"], again["rows_removed"]) == (0, 0, 0)
    stack.cli("audit", "--deep")


def test_a_killed_replay_goes_on_from_where_it_was(stack):
    login = stack.add_device("long", "--publish", "long/#")
    apply(stack, "long", 'topic = "long/x"\nfields.v = { scale = 1 }')
    deliver(stack, login, [("long/x", {"v": value}) for value in range(12_000)])
    apply(stack, "long", 'topic = "long/x"\nfields.v = { scale = 2 }')
    table = stack.value("SELECT id FROM store.tables WHERE name = 'long'")
    with stack.connect() as blocker, blocker.transaction():
        blocker.execute(f"SELECT FROM store.typed_{table} WHERE c1 = 11999 FOR UPDATE")
        replay = stack.popen("replay", "long", "--from", "raw")
        wait_until(lambda: stack.is_blocking(blocker), what="the last chunk")
        replay.kill()
        replay.wait()
    summary = stack.json("replay", "long", "--from", "raw")
    assert 0 < summary["messages"] <= 5_000
    assert stack.sql("SELECT v FROM readings.long ORDER BY 1") == [(2 * value,) for value in range(12_000)]


def test_a_replay_from_kafka_stores_what_the_database_lacks(stack):
    login = stack.add_device("holed")
    deliver(stack, login, [outbox_message("holed", "s", n, [reading(n), reading(n + 1)]) for n in (1, 2, 4)])
    hole = stack.value("SELECT min(id) FROM ingest.messages WHERE device = 'holed'")
    stack.sql(
        f"DELETE FROM store.messages WHERE id = {hole}; "
        f"DELETE FROM store.typed_1 WHERE message_id = {hole} AND line = 1"
    )
    assert stack.cli("audit", "holed", "--deep", check=False).returncode == 1
    assert stack.json("replay", "--device", "holed")["messages_restored"] == 1
    assert stack.sql("SELECT value FROM readings.measurements WHERE device = 'holed' ORDER BY 1") == [
        (n,) for n in range(1, 6)
    ]
    stack.cli("audit", "holed", "--deep")


def test_dropping_a_wrong_id_rule_brings_its_false_repeats_back(stack):
    login = stack.add_device("radio", "--publish", "radio/#")
    apply(stack, "radio", 'topic = "radio/x"\nid = "id"\nfields.t = "t"')
    deliver(stack, login, [("radio/x", {"id": 143, "t": value}) for value in (1, 2, 2)])
    assert stack.sql("SELECT t FROM readings.radio") == [(1,)]
    apply(stack, "radio", 'topic = "radio/x"\nfields.t = "t"')
    assert stack.json("dead-letters", "redrive", "--mapping", "radio")["dead_letters_removed"] == 2
    assert stack.sql("SELECT t FROM readings.radio ORDER BY 1") == [(1,), (2,), (2,)]


def test_three_commands_lead_from_an_unknown_payload_to_a_table(stack):
    login = stack.add_device("unknown", "--publish", "kiln/#")
    deliver(stack, login, [("kiln/1/data", {"temp": 640, "ts": int(time.time())})])
    assert [each["topic"] for each in stack.json("mapping", "list")["unmapped"]] == ["kiln/1/data"]
    apply(stack, "kiln", stack.cli("mapping", "infer").stdout)
    assert stack.json("sql", "SELECT device, temp FROM readings.kiln") == [{"device": "unknown", "temp": 640}]
    deliver(stack, login, [("kiln/1/data", {"temp": "hot", "ts": int(time.time()), "door": 1})])
    listed = stack.json("mapping", "list")
    assert (
        listed["unmapped"],
        [each["unread_fields"] for each in listed["mappings"] if each["name"] == "kiln"],
    ) == ([], [["door"]])
    assert stack.sql("SELECT reason, field FROM ingest.dead_letters WHERE mapping = 'kiln'") == [
        ("bad_field", "temp")
    ]


def test_a_table_evolves_without_losing_a_column_and_overlaps_are_refused(stack):
    login = stack.add_device("growing", "--publish", "growing/#")
    apply(stack, "growing", 'topic = "growing/x"\nfields.order = "a"\nfields.b = { type = "integer" }')
    deliver(stack, login, [("growing/x", {"a": 1, "b": 2, "c": 3})])
    apply(stack, "growing", 'topic = "growing/x"\nfields.b = { type = "text" }\nfields.c = "c"')
    stack.sql("CREATE VIEW readings.mine AS SELECT b FROM readings.growing")
    refused = apply(stack, "growing", 'topic = "growing/x"\nfields.b = { type = "float" }', check=False)
    assert "readings.mine depends on" in refused.stderr
    deliver(stack, login, [("growing/x", {"a": 1, "b": "x", "c": 3})])
    rows = stack.sql(
        'SELECT "order", b_was_integer_2, b, c FROM readings.growing ORDER BY time', role="reader"
    )
    assert rows == [(1, 2, None, None), (None, None, "x", 3)]
    assert "overlap" in apply(stack, "rival", 'topic = "growing/+"\nfields.a = "a"', check=False).stderr


def test_a_built_in_mapping_needs_no_file_and_asks_for_a_zone(stack):
    login = stack.add_device("plug", "--publish", "tele/plug/#")
    year = START.year - 1
    deliver(stack, login, [("tele/plug/SENSOR", {"Time": f"{year}-07-01T12:00:00", "ENERGY": {"Power": 87}})])
    assert "--zone" in stack.cli("mapping", "apply", "tasmota").stderr
    assert stack.sql("SELECT power, time_source FROM readings.tasmota") == [(87, "arrival")]
    stack.cli("mapping", "apply", "tasmota", "--zone", "Europe/Amsterdam")
    stack.cli("replay", "tasmota")
    assert stack.value("SELECT time FROM readings.tasmota") == datetime(year, 7, 1, 10, tzinfo=UTC)
