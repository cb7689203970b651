"""A backup's format: a zip file, so that its checksums and its parts need no tool of ours."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from importlib.resources import files
from pathlib import Path, PurePosixPath

import msgspec

from core import DroplessError
from core.settings.loading import SECRETS_FILE, SETTINGS_FILE

FORMAT = 1
MANIFEST = "manifest.json"
DUMP = "database.dump"  # pg_dump's custom format.
KEPT = (SETTINGS_FILE, SECRETS_FILE, "mappings", "tls")  # Of the stack's folder, under the same names.


class Manifest(msgspec.Struct, frozen=True):
    format: int
    taken_at: datetime
    migration: int


@contextmanager
def opened(path: Path) -> Iterator[tuple[zipfile.ZipFile, Manifest]]:
    """Checked from end to end first, so that a damaged backup changes nothing."""
    try:
        archive = zipfile.ZipFile(path)
        if damaged := archive.testzip():
            raise zipfile.BadZipFile(f"{damaged} fails its checksum")
        manifest = msgspec.json.decode(archive.read(MANIFEST), type=Manifest)
        archive.getinfo(DUMP)
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, msgspec.DecodeError) as error:
        raise DroplessError(
            f"{path} is not a whole dropless backup ({error})", hint="use a file that `dropless backup` wrote"
        ) from None
    with archive:
        if manifest.format > FORMAT or manifest.migration > _newest_migration():
            raise DroplessError(
                f"{path} is from a newer dropless", hint="install that release or a later one"
            )
        yield archive, manifest


def kept_files(archive: zipfile.ZipFile) -> dict[str, bytes]:
    """Never a name that would lead out of the stack's folder."""
    paths = (PurePosixPath(entry.filename) for entry in archive.infolist() if not entry.is_dir())
    return {
        str(path): archive.read(str(path))
        for path in paths
        if path.parts[0] in KEPT and ".." not in path.parts
    }


def _newest_migration() -> int:
    names = (file.name for file in (files("core.postgres") / "migrations").iterdir())
    return max(int(name.partition("_")[0]) for name in names if name.endswith(".sql"))
