import os
import shutil
import subprocess
import tempfile
import zipfile
from datetime import UTC, datetime
from pathlib import Path
from typing import IO

import msgspec

from core import DroplessError
from core.postgres import connect, conninfo
from core.settings import Settings
from stack import status
from stack.backup.archive import DUMP, FORMAT, KEPT, MANIFEST, Manifest
from stack.backup.tools import postgres_running, tool

ATTEMPTS_MAX = 5


def back_up(settings: Settings, path: Path) -> Path:
    """Into the file, or a dated one if `path` is a folder. It appears only once it is whole and on disk."""
    taken_at = datetime.now(UTC)
    if path.is_dir():
        path /= f"dropless-{taken_at:%Y%m%dT%H%M%SZ}.zip"
    if path.exists():
        raise DroplessError(f"{path} already exists", hint="choose another name, or give a folder")
    managed = status.services(settings)["postgres"].state != "external"
    if managed and not (settings.data_folder("postgres") / "cluster").exists():
        raise DroplessError("this stack has no database yet", hint="run: dropless up")
    path.parent.mkdir(parents=True, exist_ok=True)
    with (
        postgres_running(settings),
        tempfile.TemporaryDirectory(dir=path.parent, prefix=".dropless-") as work,
    ):
        unfinished = Path(work, path.name)
        unfinished.touch(0o600)
        try:
            _write_with_retries(settings, unfinished, taken_at)
        except OSError as error:
            problem = f"{error.filename or path}: {error.strerror}"
            raise DroplessError(problem, hint="no backup was made") from None
        unfinished.rename(path)
    return path


def _write_with_retries(settings: Settings, path: Path, taken_at: datetime) -> None:
    """A partition dropped between pg_dump's snapshot and its locks makes it fail, in its first moments."""
    for attempts_left in reversed(range(ATTEMPTS_MAX)):
        try:
            with path.open("wb") as file:
                _write(settings, file, taken_at)
                file.flush()
                os.fsync(file.fileno())
            return
        except DroplessError as error:
            if not (attempts_left and "LOCK TABLE" in str(error)):
                raise


def _write(settings: Settings, file: IO[bytes], taken_at: datetime) -> None:
    with connect(settings) as connection:
        [(migration,)] = connection.execute("SELECT max(number) FROM store.migrations")
    with zipfile.ZipFile(file, "w", strict_timestamps=False) as archive:
        archive.writestr(MANIFEST, msgspec.json.encode(Manifest(FORMAT, taken_at, migration)))
        for name in KEPT:
            for kept in filter(Path.is_file, (settings.folder / name, *(settings.folder / name).rglob("*"))):
                archive.write(kept, kept.relative_to(settings.folder))
        # One snapshot holds the rows and the Kafka offsets that they were stored up to.
        flags = ("--format=custom", "--compress=1")
        with (
            tool(settings, "pg_dump", conninfo(settings), *flags, stdout=subprocess.PIPE) as dump,
            archive.open(DUMP, "w", force_zip64=True) as member,
        ):
            assert dump.stdout
            shutil.copyfileobj(dump.stdout, member)
