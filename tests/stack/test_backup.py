import shutil
import stat
import zipfile

import pytest

from core.kafka import Admin
from edge_sensor import Sensor
from stack.database import connect_as_admin
from tests.support.stack import Stack, run_cli, wait_until


def record(device_file, values):
    with Sensor.from_file(device_file) as sensor:
        for value in values:
            sensor.record("count", value)
        assert sensor.flush(timeout=90)


def stored(stack):
    return [int(value) for (value,) in stack.sql("SELECT value FROM readings.measurements ORDER BY value")]


def states(stack):
    return dict(stack.sql("SELECT device, state FROM fleet.devices"))


@pytest.fixture(scope="module")
def story(make_module_stack, tmp_path_factory):
    """A backup taken under traffic, after which the stack went on changing."""
    stack, folder = make_module_stack({"network.host": "localhost"}), tmp_path_factory.mktemp("backup")
    device = stack.device_file("meter", folder)
    stack.add_device("stolen")
    stack.cli("key", "add", "leaked")
    (stack.folder / "mappings" / "draft.toml").write_text("# Not applied yet.\n")
    record(device, range(100))
    wait_until(lambda: len(stored(stack)) == 100)
    total = 100
    with stack.popen("backup", folder / "backup.zip") as backup, Sensor.from_file(device) as sensor:
        while backup.poll() is None:
            sensor.record("count", total)
            total += 1
            assert sensor.flush(timeout=90)
    assert backup.returncode == 0
    record(device, range(total, total + 50))
    stack.cli("device", "revoke", "stolen")
    stack.cli("key", "revoke", "leaked")
    stack.add_device("later")
    wait_until(lambda: len(stored(stack)) == total + 50)
    return stack, folder / "backup.zip", device, list(range(total + 50))


def test_a_backup_is_private_and_is_never_overwritten(story):
    stack, backup, *_ = story
    assert stat.S_IMODE(backup.stat().st_mode) == 0o600
    assert "already exists" in stack.cli("backup", backup, check=False).stderr


def test_restore_replaces_data_only_when_asked(story):
    stack, backup, _, values = story
    assert "--replace" in stack.cli("restore", backup, check=False).stderr
    assert stored(stack) == values


def test_a_backup_that_cannot_be_loaded_changes_nothing(story, tmp_path):
    stack, backup, _, values = story
    with zipfile.ZipFile(backup) as whole, zipfile.ZipFile(tmp_path / "cut.zip", "w") as cut:
        cut.writestr("manifest.json", whole.read("manifest.json"))
        cut.writestr("database.dump", whole.read("database.dump")[:-2000])
    assert "pg_restore" in stack.cli("restore", tmp_path / "cut.zip", "--replace", check=False).stderr
    assert stored(stack) == values

    content = bytearray(backup.read_bytes())
    content[len(content) // 2] ^= 1
    (tmp_path / "flipped.zip").write_bytes(content)
    refused = run_cli("restore", tmp_path / "flipped.zip", "--dir", tmp_path / "new", check=False)
    assert "not a whole dropless backup" in refused.stderr and not (tmp_path / "new").exists()


def test_your_own_postgres_is_restored_into_only_while_it_is_empty(story, tmp_path):
    stack, backup, *_ = story
    with connect_as_admin(stack.settings) as admin:
        admin.execute("CREATE ROLE mine LOGIN PASSWORD 'mine'")
        admin.execute("CREATE DATABASE mine OWNER mine")
    other = Stack(tmp_path / "other")
    other.cli("init", "--postgres", f"postgresql://mine:mine@127.0.0.1:{stack.settings.postgres.port}/mine")
    other.cli("restore", backup)
    assert stored(other)[:100] == list(range(100))
    assert "already holds" in other.cli("restore", backup, "--replace", check=False).stderr
    other.cli("backup", tmp_path / "again.zip")


def test_after_a_live_restore_nothing_is_lost_or_doubled_and_revocations_hold(story):
    stack, backup, _, values = story
    mosquitto = stack.pid("mosquitto")
    report = stack.json("restore", backup, "--replace")
    assert report["later_revocations_known"] and stack.pid("mosquitto") == mosquitto
    wait_until(lambda: len(stored(stack)) >= len(values))
    assert stored(stack) == values
    wait_until(lambda: states(stack) == {"meter": "active", "stolen": "revoked", "later": "active"})
    assert stack.value("SELECT revoked_at FROM api.keys WHERE name = 'leaked'")
    assert stack.sql("SELECT FROM ingest.gaps", role="reader") == []
    stack.cli("sql", "--write", f"DROP DATABASE {report['replaced_database']}")


def test_a_lost_database_comes_back_and_what_kafka_no_longer_has_is_an_exact_gap(story):
    stack, backup, *_ = story
    stack.hold("writer")
    offsets = "SELECT sum(next_offset) FROM ingest.offsets"
    with Admin(stack.settings.kafka, timeout=30) as admin:
        ends = admin.end_offsets()
        admin.delete_before(ends)
    stack.down()
    shutil.rmtree(stack.settings.data_folder("postgres"))
    stack.cli("restore", backup)
    stack.up()
    wait_until(lambda: stack.value(offsets) == sum(ends.values()))
    missing = stack.value("SELECT sum(last_offset - first_offset + 1) FROM ingest.gaps")
    assert 0 < missing == sum(ends.values()) - stack.value("SELECT count(*) FROM ingest.messages")


def test_on_a_new_machine_devices_still_connect_and_later_revocations_are_said_to_be_unknown(
    story, make_stack
):
    old, backup, device, _ = story
    old.down()
    new = make_stack(start=False)
    for name in ("dropless.toml", "secrets.toml"):
        (new.folder / name).unlink()
    assert "later revocations are unknown" in new.cli("restore", backup).stdout
    assert (new.folder / "mappings" / "draft.toml").exists()
    new.up()
    before = stored(new)
    record(device, [-1])
    wait_until(lambda: -1 in stored(new))
    assert stored(new) == [-1, *before] and before[:100] == list(range(100))
