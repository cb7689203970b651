"""Nothing goes quietly: retention, records that are gone anyway, and low disk."""

import pytest
from kafka import KafkaAdminClient

from core.kafka import Admin
from core.kafka.clients import kafka_python_settings
from tests.support.publishing import deliver, publish, reading, wait_for_messages
from tests.support.stack import wait_until
from tests.support.watching import health
from writer.resuming import Log, Shelf, resume


@pytest.fixture(scope="module")
def stack(make_module_stack):
    return make_module_stack({"kafka.retention_hours": 0, "kafka.telemetry_partitions": 1})


def numbered(device, values):
    return [(f"devices/{device}/t", reading(value)) for value in values]


def values(stack, device):
    return [
        row[0]
        for row in stack.sql("SELECT value FROM readings.measurements WHERE device = %s ORDER BY 1", [device])
    ]


def held_by_kafka(stack):
    with Admin(stack.settings.kafka, timeout=30) as admin:
        return admin.end_offsets()["telemetry", 0] - admin.start_offsets()["telemetry", 0]


def test_retention_deletes_only_what_is_stored(stack):
    login = stack.add_device("slow")
    deliver(stack, login, numbered("slow", range(10)))
    with stack.connect() as blocker, blocker.transaction():
        blocker.execute("LOCK store.heard")  # The writer cannot store, but its housekeeping runs.
        publish(login, numbered("slow", range(10, 30)))
        wait_until(lambda: held_by_kafka(stack) == 21)
    wait_until(lambda: held_by_kafka(stack) == 1)
    assert (values(stack, "slow"), stack.sql("TABLE ingest.gaps")) == (list(range(30)), [])


@pytest.mark.parametrize(("server", "service"), [("kafka", "bridge"), ("postgres", "writer")])
def test_low_disk_holds_the_flow_back_and_loses_nothing(stack, server, service):
    login = stack.add_device(device := f"low-{server}")
    with stack.held(service):
        cramped = stack.popen(
            "run",
            service,
            *["--index", "0"] * (service == "writer"),
            env={f"DROPLESS_{server.upper()}_FREE_MEGABYTES_MIN": str(1 << 40)},
        )
        try:
            publish(login, numbered(device, range(5)))
            wait_until(lambda: "MB free" in str(health(stack, service)["problem"]))
            assert values(stack, device) == []
        finally:
            cramped.terminate()
            cramped.wait()
    wait_for_messages(stack, device, 5)
    assert values(stack, device) == list(range(5))


def test_records_deleted_behind_our_back_are_a_gap_for_good_and_writing_goes_on(stack):
    login = stack.add_device("robbed")
    with stack.held("writer"), Admin(stack.settings.kafka, timeout=30) as admin:
        first = admin.end_offsets()["telemetry", 0]
        publish(login, numbered("robbed", range(10)))
        wait_until(lambda: admin.end_offsets()["telemetry", 0] == first + 10)
        admin.delete_before({("telemetry", 0): first + 4})
    wait_until(lambda: values(stack, "robbed") == list(range(4, 10)))
    assert stack.sql("SELECT first_offset, last_offset FROM ingest.gaps") == [(first, first + 3)]
    audit = stack.cli("audit", check=False)
    assert (audit.returncode, "deleted records" in audit.stdout) == (1, True)


def test_a_topic_made_again_is_read_from_its_start_even_past_the_old_offset(stack):
    login = stack.add_device("remade")
    with stack.held("writer", "bridge"):
        client = KafkaAdminClient(**kafka_python_settings(stack.settings.kafka))
        client.delete_topics(["telemetry"])
        wait_until(lambda: "telemetry" not in client.list_topics())
        client.close()
        publish(login, numbered("remade", range(500)))
        stack.release("bridge")
    wait_for_messages(stack, "remade", 500)
    assert values(stack, "remade") == list(range(500))
    assert stack.value("SELECT count(*) FROM ingest.gaps WHERE reason LIKE '%%made again'") == 1


@pytest.mark.parametrize("end", [90, 150])
def test_a_log_that_lost_its_tail_is_read_from_its_first_newer_record(end):
    shelf = Shelf(
        "id", 0, end, fingerprint_before_next=8 if end > 100 else None, first_appended_after_last=80
    )
    resumption = resume(Log(1, "id", 100, 7, 5_000), shelf)
    assert (resumption.offset, resumption.new_log, bool(resumption.gap)) == (80, True, True)
