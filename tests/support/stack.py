"""A real stack, and the things that tests do to it."""

import json
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from core.postgres import connect
from core.settings import load_settings
from stack import control, status, throwaway
from stack.logs import last_lines, log_files

DROPLESS = [sys.executable, "-P", "-m", "dropless"]


def wait_until(condition, timeout=90, what=None):
    """Returns the condition's first true value. One that meets None or a missing key is not true yet."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            if value := condition():
                return value
        except (TypeError, LookupError) as not_yet:
            value = not_yet
        assert time.monotonic() < deadline, f"waited {timeout} s for {what or condition}; last got {value!r}"
        time.sleep(0.1)


def run_cli(*arguments, check=True, timeout=180, **options):
    """`options` go to subprocess.run: input=, env=, cwd=."""
    done = subprocess.run(
        [*DROPLESS, *map(str, arguments)], capture_output=True, text=True, timeout=timeout, **options
    )
    assert not check or done.returncode == 0, f"dropless {arguments}: {done.stderr}{done.stdout}"
    return done


class Stack:
    wait_until = staticmethod(wait_until)

    def __init__(self, folder: Path):
        self.folder = folder

    @property
    def settings(self):
        return load_settings(self.folder)

    def cli(self, *arguments, **options):
        """The finished process. It must succeed, unless check=False."""
        return run_cli("--dir", self.folder, *arguments, **options)

    def json(self, *arguments, **options):
        return json.loads(self.cli(*arguments, "--json", **options).stdout)

    def popen(self, *arguments, **options):
        """A command left running. The caller ends it."""
        return subprocess.Popen([*DROPLESS, "--dir", self.folder, *map(str, arguments)], **options)

    def connect(self, role="owner"):
        return connect(self.settings, role)

    def sql(self, query, parameters=None, *, role="owner"):
        """A list of tuples."""
        with self.connect(role) as connection:
            cursor = connection.execute(query, parameters)
            return cursor.fetchall() if cursor.description else []

    def value(self, query, parameters=None):
        """The first column of the first row, or None."""
        rows = self.sql(query, parameters)
        return rows[0][0] if rows else None

    def healthy_status(self):
        """The finished command. On a busy machine, a server can miss its deadline once."""
        return wait_until(lambda: (done := self.cli("status", check=False)).returncode == 0 and done)

    def is_blocking(self, connection):
        """Whether a query waits for one of that connection's locks."""
        waiting = "SELECT count(*) FROM pg_locks WHERE NOT granted AND %s = ANY (pg_blocking_pids(pid))"
        return self.value(waiting, [connection.info.backend_pid])

    def add_device(self, name, *flags):
        """What `device add --json` prints."""
        return self.json("device", "add", name, *flags)

    def device_file(self, name, folder, *flags):
        """A new device's credentials in a folder of its own, for `Sensor.from_file`."""
        path = Path(folder, name, "device.json")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(self.add_device(name, *flags)))
        return path

    def services(self):
        return status.services(self.settings)

    def pid(self, name):
        return self.services()[name].pid

    def up(self):
        control.up(self.settings)

    def down(self):
        control.down(self.settings)

    def wait_ready(self, *names):
        control.wait_ready(self.settings, names)

    def kill(self, name, wait=True):
        """SIGKILL. With `wait`, returns once its successor is healthy."""
        return throwaway.kill(self.settings, name, wait=wait)

    def hold(self, name):
        control.hold(self.settings, name)

    def release(self, name, wait=True):
        control.release(self.settings, name, wait=wait)

    @contextmanager
    def held(self, *names):
        """An outage for the length of the block. Afterwards the whole stack is healthy again."""
        try:
            for name in names:
                self.hold(name)
            yield
        finally:
            for name in names:
                self.release(name, wait=False)
        self.wait_ready()

    def log(self, name):
        return self.settings.log_file(name).read_text(errors="replace")

    def log_tails(self):
        files = log_files(load_settings(self.folder, {}))
        return "\n".join(f"{name} | {line}" for name, path in files.items() for line in last_lines(path, 15))
