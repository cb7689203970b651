"""What a stack made with no options lets in."""

import os
import tomllib

import psutil
import psycopg
import pytest
from kafka import KafkaAdminClient
from kafka.errors import KafkaError
from psycopg.conninfo import make_conninfo

from core.postgres import conninfo


def processes(stack):
    stack.wait_ready()
    return {name: psutil.Process(service.pid) for name, service in stack.services().items()}


def test_everything_listens_on_loopback_only(stack):
    for name, process in processes(stack).items():
        listening = {one.laddr.ip for one in process.net_connections() if one.status == psutil.CONN_LISTEN}
        assert listening == {"127.0.0.1"}, name


def test_no_secret_is_in_arguments_logs_or_files_that_others_can_read(stack):
    tables = tomllib.loads((stack.folder / "secrets.toml").read_text())
    secrets = [value for table in tables.values() for value in table.values()]
    public = [" ".join(process.cmdline()) for process in processes(stack).values()]
    public += [stack.log(name) for name in stack.services()]
    public += [
        path.read_text() for path in stack.folder.iterdir() if path.is_file() and path.stat().st_mode & 0o44
    ]
    assert not [secret for secret in secrets if secret in "".join(public)]
    assert {path.name for path in stack.folder.iterdir() if path.stat().st_mode & 0o77} <= {
        ".gitignore",
        "mappings",
    }


def test_mosquitto_and_postgres_never_run_as_root(stack):
    running = processes(stack)
    for name in ("mosquitto", "postgres"):
        uid = running[name].uids().effective
        assert uid != 0 and os.geteuid() in (0, uid)


def test_kafka_needs_the_generated_password(stack):
    kafka = stack.settings.kafka
    common = {"bootstrap_servers": kafka.bootstrap, "bootstrap_timeout_ms": 1500, "request_timeout_ms": 1500}
    sasl = {
        "security_protocol": "SASL_PLAINTEXT",
        "sasl_mechanism": "PLAIN",
        "sasl_plain_username": "dropless",
    }
    for login in ({}, sasl | {"sasl_plain_password": "wrong"}):
        with pytest.raises(KafkaError):
            KafkaAdminClient(**common, **login).list_topics()
    admin = KafkaAdminClient(bootstrap_servers=kafka.bootstrap, **sasl, sasl_plain_password=kafka.password)
    assert "telemetry" in admin.list_topics()
    admin.close()


@pytest.mark.parametrize("user", ["postgres", "dropless", "dropless_reader", "dropless_api"])
def test_postgres_needs_the_generated_password(stack, user):
    with pytest.raises(psycopg.OperationalError, match="password authentication failed"):
        psycopg.connect(make_conninfo(conninfo(stack.settings), user=user, password="wrong"))


def test_commits_are_synced_and_the_owner_is_no_superuser(stack):
    shown = [stack.value(f"SHOW {name}") for name in ("fsync", "synchronous_commit", "is_superuser")]
    assert shown == ["on", "on", "off"]


@pytest.mark.parametrize("role", ["reader", "api"])
def test_readers_are_limited_and_cannot_write_even_if_they_lift_the_default(stack, role):
    with stack.connect(role) as connection:
        for limit in (
            "statement_timeout",
            "lock_timeout",
            "idle_in_transaction_session_timeout",
            "temp_file_limit",
        ):
            assert connection.execute(f"SHOW {limit}").fetchone()[0] not in ("0", "-1")
        connection.execute("SELECT FROM readings.measurements LIMIT 1")
        connection.execute("SET default_transaction_read_only = off")
        for change in ("DELETE FROM store.gaps", "CREATE TABLE mine ()", "CREATE TEMPORARY TABLE mine ()"):
            with pytest.raises(psycopg.errors.InsufficientPrivilege):
                connection.execute(change)
