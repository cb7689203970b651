"""PostgreSQL and its own dump tools, whether or not the stack is running."""

import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from core import DroplessError
from core.settings import Settings
from stack import control, status
from stack.logs import open_log
from stack.processes import Process
from stack.records import Record, Records
from stack.servers.postgres import Postgres, postgres_program


@contextmanager
def postgres_running(settings: Settings) -> Iterator[None]:
    """A stopped stack's PostgreSQL is started for the block, alone."""
    try:
        if status.services(settings)["postgres"].state in ("external", "running"):
            yield
        elif status.supervisor_pid(settings):
            control.release(settings, "postgres")
            yield
        else:
            with _alone(settings):
                yield
    except psycopg.OperationalError as error:
        reason = str(error).partition("\n")[0]
        raise DroplessError(f"PostgreSQL: {reason}", hint="see: dropless logs postgres") from None


@contextmanager
def _alone(settings: Settings) -> Iterator[None]:
    server = Postgres(settings)
    control.refuse_busy_ports(settings, [server])
    with open_log(settings, server.name) as output:
        started = server.start(output)
    record = Record(Process.of(started.pid), server.stop_signal)
    try:
        Records(settings).write(server.name, record)  # If we are killed, `up` and `down` still find it.
        while server.problem():
            if started.poll() is not None:
                raise DroplessError("PostgreSQL cannot start", hint="see: dropless logs postgres")
            time.sleep(0.1)
        yield
    finally:
        record.stop()
        started.wait()


@contextmanager
def tool(
    settings: Settings, name: str, login: str, *flags: str, **pipes: Any
) -> Iterator[subprocess.Popen[bytes]]:
    """pg_dump or pg_restore, which must succeed. The password stays out of its arguments."""
    parts: dict[str, Any] = conninfo_to_dict(login)
    password = {"PGPASSWORD": parts.pop("password")} if "password" in parts else {}
    del parts["tcp_user_timeout"]  # A slow disk at our end is no dead link.
    arguments = [
        postgres_program(settings, name),
        "--no-password",
        f"--dbname={make_conninfo(**parts)}",
        *flags,
    ]
    with tempfile.TemporaryFile() as errors:
        with (
            suppress(BrokenPipeError),  # It has failed, and says why.
            subprocess.Popen(arguments, stderr=errors, env=os.environ | password, **pipes) as process,
        ):
            try:
                yield process
            except BaseException:
                process.kill()
                raise
        if process.wait() != 0:
            errors.seek(0)
            said = " ".join(errors.read(1000).decode(errors="replace").split())
            raise DroplessError(
                said or f"{name} was killed", hint="nothing was changed, so it is safe to try again"
            )
