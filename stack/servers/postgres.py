"""A PostgreSQL cluster of the stack's own, on loopback, with passwords."""

import os
import shutil
import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import psutil
from psycopg import pq

from core import DroplessError
from core.settings import Settings
from core.settings.files import write_private
from stack.child import LOOPBACK, Child, Say, program, spawn, unprivileged
from stack.database import ADMIN_ROLE
from stack.processes import Process

POSTGRES_VERSION_MIN = 15
MEGABYTE = 1024 * 1024
LZ4 = {"default_toast_compression": "lz4"}
INITDB_OPTIONS = ("--auth=scram-sha-256", "--encoding=UTF8", "--locale=C")
# ALTER SYSTEM, which writes another file, overrides these.
TUNING = {
    "fsync": "on",
    "synchronous_commit": "on",
    "wal_buffers": "16MB",
    "max_wal_size": "2GB",
    "checkpoint_timeout": "15min",
    "work_mem": "16MB",
    "random_page_cost": "1.1",
    "max_connections": "100",
    "max_locks_per_transaction": "1024",  # One query may open thousands of daily partitions and indexes.
    "dynamic_shared_memory_type": "mmap",  # systemd deletes the other kinds when their user logs out.
    "jit": "off",
    "timezone": "UTC",
    "log_checkpoints": "off",
    "log_line_prefix": "%m [%p] %q%u ",
}


class Postgres(Child):
    name = "postgres"
    stop_signal = signal.SIGINT  # SIGTERM would wait for every client to leave.

    @property
    def ports(self) -> dict[str, int]:
        return {"postgres.port": self.settings.postgres.port}

    def install(self, say: Say) -> None:
        postgres_program(self.settings, "postgres")

    def start(self, output: BinaryIO | None) -> subprocess.Popen[bytes]:
        cluster = self.own_folder("postgres") / "cluster"
        if not cluster.exists():
            self._create(cluster, output)
        _clear_crash(cluster)
        with reachable(cluster) as (path, options):
            server = postgres_program(self.settings, "postgres")
            tuning = {"listen_addresses": LOOPBACK, "port": str(self.port), "unix_socket_directories": ""}
            if b"liblz4" in Path(server).read_bytes():
                tuning |= LZ4
            write_configuration(cluster / "postgresql.conf", tuning)
            return spawn([server, "-D", path], output, **options)

    def problem(self) -> str | None:
        ping = pq.PGconn.ping(
            f"host={LOOPBACK} port={self.port} user={ADMIN_ROLE} connect_timeout=5".encode()
        )
        return None if ping == pq.Ping.OK else f"it takes no connections on port {self.port}"

    def _create(self, cluster: Path, output: BinaryIO | None) -> None:
        """Made under another name, so that a cluster that exists is a whole one."""
        unfinished = cluster.with_suffix(".new")
        shutil.rmtree(unfinished, ignore_errors=True)
        password_file = cluster.parent / "password"
        write_private(password_file, self.settings.postgres.admin_password)
        with reachable(cluster.parent) as (parent, options):
            initdb = [
                *(postgres_program(self.settings, "initdb"), "-D", f"{parent}/{unfinished.name}"),
                *(f"--username={ADMIN_ROLE}", f"--pwfile={parent}/{password_file.name}"),
                *(*INITDB_OPTIONS, "--no-instructions"),
            ]
            failed = spawn(initdb, output, **options).wait()
        password_file.unlink()
        if failed:
            raise DroplessError(f"initdb could not make {cluster}", hint="see: dropless logs postgres")
        unfinished.rename(cluster)


def postgres_program(settings: Settings, name: str) -> str:
    """From the release that made the stack's cluster, else from the newest."""
    releases = {
        int(folder.parent.name.removeprefix("pgsql-")): folder
        for pattern in ("lib/postgresql/[1-9][0-9]/bin", "pgsql-[1-9][0-9]/bin")
        for folder in Path("/usr").glob(pattern)
        if (folder / name).exists()
    }
    version_file = settings.data_folder("postgres") / "cluster" / "PG_VERSION"
    made_by = int(version_file.read_text()) if version_file.exists() else None
    release = made_by or max(releases, default=0)
    package = f"postgresql-{made_by}" if made_by else "postgresql"
    if release in releases and release < POSTGRES_VERSION_MIN:
        raise DroplessError(
            f"PostgreSQL {release} is too old", hint=f"install PostgreSQL {POSTGRES_VERSION_MIN} or later"
        )
    if releases and release not in releases and not shutil.which("postgres"):
        raise DroplessError(
            f"the stack's database needs PostgreSQL {release}", hint=f"run: sudo apt-get install {package}"
        )
    return program(name, package, *([releases[release]] if release in releases else []))


@contextmanager
def reachable(folder: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """A path to the folder, and the options with which a PostgreSQL program can use it.

    It refuses to run as root, and its own user may not pass through the folder's parents, such as /root.
    An inherited descriptor leads straight there, with nobody's permissions loosened.
    """
    # The caller's PGDATA, PGPORT and the like are meant for some other server.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PG")}
    options = {"cwd": "/", "env": environment, **unprivileged("postgres")}
    if "user" not in options:
        yield str(folder), options
        return
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        yield f"/proc/self/fd/{descriptor}", options | {"pass_fds": [descriptor]}
    finally:
        os.close(descriptor)


def write_configuration(path: Path, own: dict[str, str]) -> None:
    memory = psutil.virtual_memory().total // MEGABYTE
    sized = {
        "shared_buffers": f"{min(max(memory // 16, 128), 2048)}MB",
        "effective_cache_size": f"{memory // 2}MB",
    }
    lines = "".join(f"{key} = '{value}'\n" for key, value in (TUNING | sized | own).items())
    write_private(path, f"# Written at each start. Use ALTER SYSTEM.\n{lines}")


def _clear_crash(cluster: Path) -> None:
    """A killed server leaves its lock file, and any backend in mid-query, and either blocks the next."""
    lock = cluster / "postmaster.pid"
    if not lock.exists():
        return
    server_pid = lock.read_text().partition("\n")[0]
    left = []
    for process in psutil.process_iter(["name"]):
        with suppress(psutil.Error, OSError):
            if process.info["name"] == "postgres" and _works_in(process.pid, cluster):
                left.append(Process.of(process.pid))
    if any(str(process.pid) == server_pid and process.alive() for process in left):
        raise DroplessError(f"PostgreSQL already runs in {cluster}", hint=f"stop process {server_pid}")
    for backend in left:
        backend.stop(signal.SIGQUIT, patience=5)
    lock.unlink()


def _works_in(pid: int, folder: Path) -> bool:
    return Path(f"/proc/{pid}/cwd").samefile(folder)
