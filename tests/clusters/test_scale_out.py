"""Two broker-and-bridge pairs, three Kafka nodes, three writers, and PostgreSQL with a standby.

The tests tell one story, in order: the second broker and the first PostgreSQL do not come back.
"""

import json
import shutil
import threading
from contextlib import suppress

import pytest

from core.kafka import Admin, KafkaUnavailable
from edge_sensor import Sensor
from stack.ports import free_blocks
from stack.throwaway import kill
from tests.support.own_servers import KafkaCluster, PostgresServer
from tests.support.publishing import publish
from tests.support.stack import wait_until

DEVICES = [f"device-{number}" for number in range(8)]
MAPPING = 'topic = "plant/+"\n[fields]\nlevel = "level"\n'


@pytest.fixture(scope="module")
def kafka(tmp_path_factory):
    with KafkaCluster(tmp_path_factory.mktemp("kafka"), 3) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def databases(tmp_path_factory, certificates):
    with (
        PostgresServer(tmp_path_factory.mktemp("primary"), certificates) as primary,
        PostgresServer(tmp_path_factory.mktemp("standby"), certificates, standby_of=primary) as standby,
    ):
        yield primary, standby


@pytest.fixture(scope="module")
def pairs(kafka, databases, make_module_stack):
    primary, standby = databases
    with kafka.admin() as admin:
        wait_until(lambda: len(admin.describe_cluster()["brokers"]) == 3, what="three nodes")
    ports = free_blocks(2)
    shared = {
        "network.host": "127.0.0.1",
        "network.brokers": [f"127.0.0.1:{port}" for port in ports],
        "kafka.servers": kafka.servers,
        "kafka.telemetry_partitions": 3,
        "kafka.retention_hours": 0,  # On a managed Kafka, this would delete each record once it is stored.
        "postgres.url": primary.url(before=[standby]),  # The first to answer is the wrong one.
    }
    first = make_module_stack(shared | {"mqtt.tls_port": ports[0], "writer.processes": 2}, start=False)
    second = make_module_stack(
        shared | {"mqtt.tls_port": ports[1], "kafka.telemetry_partitions": 5}, start=False
    )
    first.up()
    shutil.copytree(first.folder / "tls", second.folder / "tls", ignore=shutil.ignore_patterns("server.pem"))
    second.up()
    return first, second


class Fleet:
    """Edge clients that record from the first test to the last. Half begin on each broker."""

    def __init__(self, pairs, folder):
        self._stack, self._recorded = pairs[0], []
        self._pause, self._stop = threading.Lock(), threading.Event()
        self.sensors = []
        for stack, names in zip(pairs, (DEVICES[:4], DEVICES[4:]), strict=True):
            for login in stack.json("device", "add", *names):
                (path := folder / f"{login['device']}.json").write_text(json.dumps(login))
                self.sensors.append(Sensor.from_file(path))
        self._recorder = threading.Thread(target=self._record)
        self._recorder.start()

    def close(self):
        self._stop.set()
        self._recorder.join()
        for sensor in self.sensors:
            sensor.close()

    def flows(self):
        mark = len(self._recorded)
        wait_until(
            lambda: {name for name, value in self.stored() if value > mark} == set(DEVICES), what="rows"
        )

    def stored(self):
        query = "SELECT device, value FROM readings.measurements WHERE device = ANY (%s) ORDER BY value"
        return self._stack.sql(query, [DEVICES])

    def assert_each_reading_is_stored_once(self):
        self.flows()
        with self._pause:
            assert all(sensor.flush(timeout=90) for sensor in self.sensors)
            wait_until(self._drained, what="the writers")
            assert self.stored() == self._recorded
            self._stack.cli("audit", "--deep", *DEVICES)
        assert self._stack.sql("SELECT * FROM ingest.gaps") == []

    def _drained(self):
        """Every copy in Kafka has been through a writer, so no double is still on its way."""
        with suppress(KafkaUnavailable), Admin(self._stack.settings.kafka) as admin:
            return sum(admin.end_offsets().values()) == self._stack.value(
                "SELECT count(*) FROM ingest.messages"
            )

    def _record(self):
        while not self._stop.wait(0.01):
            with self._pause:
                value = len(self._recorded)
                channel = "alarms" if value % 25 == 0 else "telemetry"
                self.sensors[value % 8].record("count", value, channel=channel)
                self._recorded.append((DEVICES[value % 8], value))


@pytest.fixture(scope="module")
def fleet(pairs, tmp_path_factory):
    made = Fleet(pairs, tmp_path_factory.mktemp("fleet"))
    try:
        made.flows()
        yield made
    finally:
        made.close()


@pytest.fixture(scope="module")
def retired(pairs, databases):
    """The last device that the standby hears of. From here on it falls behind."""
    stack, (primary, standby) = pairs[0], databases
    retired = stack.add_device("retired")
    wait_until(lambda: standby.run("SELECT 1 FROM registry.devices WHERE name = 'retired'", "iot"))
    standby.run("ALTER SYSTEM SET primary_conninfo = ''")
    standby.run("SELECT pg_reload_conf()")
    wait_until(lambda: not primary.run("SELECT 1 FROM pg_stat_replication"))
    return retired


def on(stack, login):
    return login | {"port": stack.settings.mqtt.port}


def admits(stack, login):
    try:
        publish(on(stack, login), [])
    except (AssertionError, ConnectionError):
        return False
    return True


def test_three_writers_share_replicated_topics_with_no_unsafe_setting(pairs, kafka):
    with kafka.admin() as admin:
        assert len(admin.describe_groups(["dropless-writer"])["dropless-writer"]["members"]) == 3
        (topic,) = admin.describe_topics(["telemetry"])
    assert [len(partition["replica_nodes"]) for partition in topic["partitions"]] == [3, 3, 3]
    with Admin(pairs[0].settings.kafka) as ours:
        assert ours.risks() == []


def test_a_login_and_its_revocation_reach_both_brokers(pairs):
    login = pairs[0].add_device("stolen")
    assert login["brokers"] == [f"127.0.0.1:{stack.settings.mqtt.tls_port}" for stack in pairs]
    assert [admits(stack, login) for stack in pairs] == [True, True]
    pairs[0].cli("device", "revoke", "stolen")
    assert [admits(stack, login) for stack in pairs] == [False, False]


def test_a_command_finds_its_device_on_the_other_broker(pairs, fleet):
    received = []
    fleet.sensors[-1].on_command = received.append
    pairs[0].cli("send", DEVICES[-1], '{"valve": "open"}')
    wait_until(lambda: pairs[0].value("SELECT state FROM fleet.commands") == "delivered")
    assert len(received) == 1


def test_killing_a_kafka_leader_loses_and_doubles_nothing(kafka, fleet):
    with kafka.admin() as admin:
        leader = admin.describe_topics(["telemetry"])[0]["partitions"][0]["leader_id"]
    kafka.kill(leader)
    fleet.assert_each_reading_is_stored_once()


@pytest.mark.usefixtures("retired")  # So that the standby knows nothing of the new partitions.
def test_adding_partitions_loses_and_doubles_nothing(pairs, kafka, fleet):
    with kafka.admin() as admin:
        admin.create_partitions({"telemetry": 8})
    moved = "SELECT count(*) FROM ingest.messages WHERE kafka_partition >= 3"
    wait_until(lambda: pairs[0].value(moved), what="rows from the new partitions")
    fleet.assert_each_reading_is_stored_once()


def test_losing_a_broker_with_its_bridge_and_writer_for_good_loses_and_doubles_nothing(pairs, fleet):
    lost = pairs[1]
    lost.hold("bridge")  # So that Mosquitto dies holding messages that it has acknowledged.
    wait_until(lambda: fleet.sensors[-1].backlog > 5)
    for name in ("supervisor", "mosquitto", "broker", "writer", "ingest", "api", "monitor"):
        kill(lost.settings, name, wait=False)
    fleet.assert_each_reading_is_stored_once()


def test_promoting_a_standby_that_is_behind_loses_and_doubles_nothing(pairs, databases, fleet, retired):
    stack, (primary, standby) = pairs[0], databases
    stack.sql("DELETE FROM registry.followers WHERE name = %s", [pairs[1].settings.broker.name])
    stack.cli("device", "revoke", "retired")
    tank = stack.add_device("tank", "--publish", "plant/tank")
    (stack.folder / "mappings/plant.toml").write_text(MAPPING)
    stack.cli("mapping", "apply")
    publish(on(stack, tank), [("plant/tank", {"level": 7})])
    levels = "SELECT device, level FROM readings.plant"
    wait_until(lambda: stack.sql(levels))
    fleet.flows()
    count = "SELECT count(*) FROM readings.measurements"
    assert standby.run(count, "iot") < primary.run(count, "iot")

    primary.crash()
    standby.run("SELECT pg_promote()")
    fleet.assert_each_reading_is_stored_once()

    states = (
        "SELECT device, state = 'revoked' FROM fleet.devices WHERE device IN ('retired', 'tank') ORDER BY 1"
    )
    assert stack.sql(states) == [("retired", True), ("tank", False)]
    assert (admits(stack, retired), admits(stack, tank)) == (False, True)
    assert stack.value("SELECT count(*) FROM ingest.unmapped") == 1
    stack.cli("mapping", "apply")
    assert stack.sql(levels) == [("tank", 7)]


def test_nothing_was_deleted_from_a_kafka_that_would_have_allowed_it(pairs):
    with Admin(pairs[0].settings.kafka) as admin:
        assert set(admin.start_offsets().values()) == {0}
