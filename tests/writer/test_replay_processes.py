"""A large replay is shared among processes."""

import signal
import subprocess
from contextlib import contextmanager, suppress
from itertools import count

import psutil
import pytest

from tests.support.publishing import deliver
from tests.support.stack import wait_until
from writer.replay.running import PROCESSES_FROM_OFFSETS

DEVICES = 6
EACH = PROCESSES_FROM_OFFSETS // DEVICES + 1
scales = count(2)


def apply(stack, scale):
    (stack.folder / "mappings" / "large.toml").write_text(
        f'topic = "large/+"\nfields.v = {{ scale = {scale} }}'
    )
    stack.cli("mapping", "apply")


@pytest.fixture(scope="module")
def stack(make_module_stack):
    made = make_module_stack()
    apply(made, 1)
    for number in range(DEVICES):
        login = made.add_device(f"large-{number}", "--publish", f"large/{number}")
        deliver(made, login, [(f"large/{number}", {"v": value}) for value in range(1, EACH + 1)])
    return made


@pytest.fixture
def scale(stack):
    """That of a mapping which was just changed, so that every row is wrong."""
    apply(stack, scale := next(scales))
    return scale


def is_right(stack, scale):
    return stack.sql("SELECT v, count(*) FROM readings.large GROUP BY 1 ORDER BY 1") == [
        (scale * value, DEVICES) for value in range(1, EACH + 1)
    ]


@contextmanager
def held_up_replay(stack):
    """The command and its processes, of which one waits for a row."""
    table = stack.value("SELECT id FROM store.tables WHERE name = 'large'")
    with stack.connect() as blocker, blocker.transaction():
        blocker.execute(f"SELECT FROM store.typed_{table} ORDER BY message_id DESC LIMIT 1 FOR UPDATE")
        with stack.popen("replay", "large", stderr=subprocess.PIPE, text=True) as replay:
            try:
                wait_until(lambda: stack.is_blocking(blocker))
                yield replay, psutil.Process(replay.pid).children()
            finally:
                replay.kill()


@pytest.mark.parametrize("source", ["kafka", "raw"])
def test_every_row_changes_once_and_a_second_run_changes_none(stack, scale, source):
    for flags, changed in ((["--dry-run"], DEVICES * EACH), ([], DEVICES * EACH), ([], 0)):
        summary = stack.json("replay", "large", "--from", source, *flags)
        assert (summary["rows_changed"], summary["sources"][source]) == (changed, DEVICES * EACH)
    assert is_right(stack, scale)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_no_process_outlives_the_command_and_the_next_run_finishes_the_work(stack, scale, number):
    with held_up_replay(stack) as (replay, processes):
        assert len(processes) > 1
        replay.send_signal(number)
        assert "Traceback" not in replay.communicate(timeout=30)[1]  # They all hold this pipe.
    assert stack.json("replay", "large")["messages"] < DEVICES * EACH
    assert is_right(stack, scale)


def test_a_process_that_is_killed_fails_the_command(stack, scale):
    with held_up_replay(stack) as (replay, processes):
        for process in processes:
            with suppress(psutil.NoSuchProcess):  # It had no more work, or followed the first.
                process.kill()
        assert "run it again" in replay.communicate(timeout=30)[1]
        assert replay.returncode == 1
    stack.cli("replay", "large")
    assert is_right(stack, scale)


def test_an_error_in_a_process_is_the_commands_own(stack, scale, monkeypatch):
    monkeypatch.setenv("DROPLESS_POSTGRES_FREE_MEGABYTES_MIN", "1000000000")
    done = stack.cli("replay", "large", check=False)
    assert (done.returncode, "MB free" in done.stderr, "Traceback" in done.stderr) == (1, True, False)
