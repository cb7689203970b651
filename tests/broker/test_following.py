import json
import os
import shutil
import subprocess
import threading
import time
from contextlib import contextmanager

import pytest
from prometheus_client import CollectorRegistry

from broker.mosquitto import prepare
from broker.service import Broker
from core.registry import NewDevice, revoke_devices
from stack.folder import init_folder
from tests.support.fleet import READING, add, can_connect, connected, post, values

POISON_FREED_MEMORY = {"MALLOC_PERTURB_": "200", "GLIBC_TUNABLES": "glibc.malloc.tcache_count=0"}
TABLES = ("devices", "logins", "grants")


def test_a_database_that_went_back_undoes_no_revocation_and_loses_no_device(stack):
    [revoked] = add(stack, NewDevice("back-revoked", publish=["back/old"]))
    version = stack.value("SELECT number FROM registry.version")
    stack.cli("device", "revoke", "back-revoked")
    [added] = add(stack, NewDevice("back-added", {"site": "9"}, publish=["back/old"]))

    def rows():
        return [stack.sql(f"SELECT t::text FROM registry.{table} t ORDER BY 1") for table in TABLES]

    before = rows()
    stack.sql(
        f"""DELETE FROM registry.logins WHERE device = 'back-added';
        DELETE FROM registry.grants WHERE device = 'back-added';
        DELETE FROM registry.devices WHERE name = 'back-added';
        UPDATE registry.logins SET revoked_at = NULL WHERE device = 'back-revoked';
        UPDATE registry.grants SET valid_until = NULL WHERE device = 'back-revoked';
        UPDATE registry.devices SET revoked_at = NULL WHERE name = 'back-revoked';
        UPDATE registry.version SET number = {version}"""
    )
    stack.wait_until(lambda: rows() == before)
    assert can_connect(added)
    assert not can_connect(revoked)
    assert post(revoked, []).status_code == 401


def test_a_login_that_the_database_had_lost_does_not_outlive_its_devices_revocation(stack):
    add(stack, "back-lost")
    [lost] = add(stack, "back-lost", again=True)
    with stack.held("ingest", "broker"), stack.connect() as connection:
        connection.execute("DELETE FROM registry.logins WHERE username = %s", [lost["username"]])
        revoke_devices(connection, ["back-lost"])
    assert not can_connect(lost)
    assert stack.value("SELECT state FROM fleet.devices WHERE device = 'back-lost'") == "revoked"


def test_logins_work_after_restarts_while_postgres_is_down(stack):
    login, revoked = add(stack, "back-offline", "back-offline-revoked")
    stack.cli("device", "revoke", revoked["device"])
    with stack.held("postgres"):
        stack.kill("mosquitto")
        stack.kill("ingest")
        assert can_connect(login)
        assert not can_connect(revoked)
        assert post(login, [READING]).status_code == 200
        assert post(revoked, [READING]).status_code == 401
    assert values(stack, "back-offline") == [21.5]


@contextmanager
def broker_service(stack, settings):
    stop, service = threading.Event(), Broker(settings, CollectorRegistry())
    thread = threading.Thread(target=service.run, args=[stop])
    thread.start()
    try:
        stack.wait_until(lambda: service.health()["ok"])
        yield
    finally:
        stop.set()
        thread.join()


@pytest.fixture
def settings(stack, tmp_path):
    """A second broker's, on the same registry."""
    made = init_folder(tmp_path, {"broker.name": "second"}, free_ports=True)
    yield made.model_copy(update={"postgres": stack.settings.postgres})
    stack.sql("DELETE FROM registry.followers WHERE name = 'second'")


@contextmanager
def second_mosquitto(settings):
    home, user = settings.data_folder("mosquitto"), "mosquitto" if os.geteuid() == 0 else None
    home.mkdir(parents=True, exist_ok=True)
    if user:
        shutil.chown(home, user)
    program = shutil.which("mosquitto", path=os.environ["PATH"] + ":/usr/sbin")
    with subprocess.Popen(
        [program, *prepare(settings)], cwd=home, user=user, env=POISON_FREED_MEMORY
    ) as process:
        try:
            yield process
        finally:
            process.terminate()


def test_a_revocation_reaches_every_broker_or_says_which_it_has_not(stack, settings):
    with second_mosquitto(settings):
        with broker_service(stack, settings):
            first, late = (one | {"port": settings.mqtt.port} for one in add(stack, "two-a", "two-b"))
            with connected(first) as device:
                stack.cli("device", "revoke", "two-a")
                assert not can_connect(first)
                assert device.cut.wait(60)
        stack.sql("UPDATE registry.followers SET seen_at = now() - interval '1 hour' WHERE name = 'second'")
        done = stack.cli("device", "revoke", "two-b", check=False)
        assert done.returncode == 1
        assert "not yet in force on broker second" in done.stderr
        with broker_service(stack, settings):
            assert not can_connect(late)


@pytest.mark.parametrize("restart", [False, True])
def test_a_reload_does_not_stop_mosquitto_queueing_for_an_absent_bridge(stack, restart):
    [login] = add(stack, f"absent-{restart}")
    with stack.held("bridge"):
        if restart:
            stack.hold("mosquitto")
            stack.release("mosquitto")
        for number in range(3):
            with connected(login) as device:
                device.publish(f"devices/{login['device']}/x", json.dumps(READING | {"value": number}))
            add(stack, f"absent-{restart}-{number}")
    stack.wait_until(lambda: values(stack, login["device"]) == [0, 1, 2])


def test_reloads_past_offline_sessions_that_expire_do_not_corrupt_mosquitto(stack, settings):
    def leave_a_session(login):
        with connected(login, persistent=True):
            pass

    with second_mosquitto(settings), broker_service(stack, settings):
        saved, revoked = (
            one | {"port": settings.mqtt.port} for one in add(stack, "exp-saved", "exp-revoked")
        )
        leave_a_session(saved)
    with second_mosquitto(settings) as process, broker_service(stack, settings):
        leave_a_session(revoked)
        stack.cli("device", "revoke", "exp-revoked")
        add(stack, "exp-another-reload")
        with connected(saved, persistent=True) as device:
            until = time.time() + 2  # Mosquitto looks at its list of expiries once a second.
            stack.wait_until(lambda: device.publish("devices/exp-saved/x") and time.time() > until)
        assert process.poll() is None
