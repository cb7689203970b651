import shutil
import subprocess
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

import psycopg
from psycopg import sql
from psycopg.conninfo import make_conninfo

from core import DroplessError
from core.postgres import connect, conninfo, load_queries
from core.postgres.connections import DATABASE, MANAGED_ROLES
from core.registry.snapshot import load_saved, saved_file
from core.settings import Settings, load_settings
from core.settings.files import write_private
from core.settings.loading import SECRETS_FILE, SETTINGS_FILE
from stack import control, status
from stack.backup.archive import DUMP, kept_files, opened
from stack.backup.tools import postgres_running, tool
from stack.catalog import children
from stack.database import connect_as_admin, prepare_database, prepare_roles
from stack.folder import is_stack, make_folder, move_to_free_ports
from stack.supervisor import WITHOUT_DATABASE

STAGING = f"{DATABASE}_restoring"
_SQL = load_queries(__package__, "restoring.sql")


@dataclass
class Restored:
    taken_at: datetime
    new_folder: bool
    replaced_database: str | None = None
    """The name under which the database that was there is kept."""
    later_revocations_known: bool = False
    set_aside: list[Path] = field(default_factory=list)


def restore(path: Path, folder: Path, *, replace: bool, free_ports: bool, dry_run: bool) -> Restored:
    """Into a new folder, or a stack that keeps its settings. A running one keeps taking messages."""
    with opened(path) as (archive, manifest):
        report = Restored(manifest.taken_at, new_folder=not is_stack(folder))
        if dry_run:
            return report
        files = kept_files(archive)
        if report.new_folder:
            make_folder(folder)
            for name in (SECRETS_FILE, SETTINGS_FILE):
                if name in files and not (folder / name).exists():
                    write_private(folder / name, files[name])
            if free_ports:
                move_to_free_ports(folder)
        settings = load_settings(folder)
        stamp = f"{datetime.now(UTC):%Y%m%d_%H%M%S}"
        with postgres_running(settings):
            if settings.postgres.url:
                _restore_external(settings, archive)
            else:
                report.replaced_database = _restore_managed(settings, archive, replace, stamp)
            report.set_aside = _restore_files(folder, files, stamp)
            prepare_database(settings)
            report.later_revocations_known = _registry_survives(settings)
    if status.supervisor_pid(settings):
        control.restart(settings, _database_users(settings))
    return report


def _restore_external(settings: Settings, archive: zipfile.ZipFile) -> None:
    with connect(settings) as connection:
        if connection.execute(_SQL["migrated"]).rowcount:
            raise DroplessError(
                "the database at postgres.url already holds a dropless store",
                hint=f"name an empty one in postgres.url in {settings.folder}, and restore again",
            )
    _load(settings, archive, conninfo(settings))


def _restore_managed(settings: Settings, archive: zipfile.ZipFile, replace: bool, stamp: str) -> str | None:
    """Loaded beside the present database, which stays in use until the two swap names."""
    replaced = f"{DATABASE}_replaced_{stamp}"
    names = {"present": DATABASE, "staging": STAGING, "replaced": replaced, "owner": MANAGED_ROLES["owner"]}
    with connect_as_admin(settings) as admin:

        def run(query: str) -> None:
            admin.execute(sql.SQL(_SQL[query]).format(**{key: sql.Identifier(n) for key, n in names.items()}))

        prepare_roles(admin, settings)
        if _holds_data(settings) and not replace:
            raise DroplessError(
                f"the stack in {settings.folder} already holds data",
                hint="restore into a new --dir, or pass --replace, which keeps the present database aside",
            )
        run("drop_staging")
        run("create_staging")
        try:
            _load(settings, archive, staging := make_conninfo(conninfo(settings), dbname=STAGING))
            with _held(settings):
                if had_data := _holds_data(settings):
                    _keep_keys_revoked(settings, staging)
                try:
                    run("close")
                    admin.execute(_SQL["disconnect"], [[DATABASE, STAGING]])
                    run("swap")
                finally:
                    run("open")
        finally:
            run("drop_staging")
        run("open_replaced" if had_data else "drop_replaced")
    return replaced if had_data else None


def _load(settings: Settings, archive: zipfile.ZipFile, login: str) -> None:
    # Migrating grants the readers their rights again, under whatever names they have here.
    flags = ("--single-transaction", "--no-owner", "--no-privileges")
    with (
        tool(settings, "pg_restore", login, *flags, stdin=subprocess.PIPE) as loading,
        archive.open(DUMP) as dump,
    ):
        assert loading.stdin
        shutil.copyfileobj(dump, loading.stdin)
    with psycopg.connect(login, autocommit=True) as connection:
        connection.execute("ANALYZE")  # A dump holds no statistics, and the first plans would be blind.


def _holds_data(settings: Settings) -> bool:
    with connect(settings) as connection:
        return bool(
            connection.execute(_SQL["migrated"]).rowcount and connection.execute(_SQL["in_use"]).rowcount
        )


def _keep_keys_revoked(settings: Settings, staging: str) -> None:
    with connect(settings) as present, psycopg.connect(staging, autocommit=True) as restored:
        live = [digest for (digest,) in present.execute(_SQL["live_keys"])]
        restored.execute(_SQL["revoke_other_keys"], [live])


@contextmanager
def _held(settings: Settings) -> Iterator[None]:
    names = _database_users(settings) if status.supervisor_pid(settings) else []
    try:
        for name in names:
            control.hold(settings, name)
        yield
    except BaseException:  # Otherwise they stay down until the database is migrated.
        for name in names:
            control.release(settings, name, wait=False)
        raise


def _database_users(settings: Settings) -> list[str]:
    return [name for name in children(settings) if name not in WITHOUT_DATABASE]


def _restore_files(folder: Path, files: dict[str, bytes], stamp: str) -> list[Path]:
    """Devices trust the backup's CA, so another one gives way. No other file that is there is touched."""
    aside = []
    ca = folder / "tls" / "ca.pem"
    if "tls/ca.pem" in files and ca.exists() and ca.read_bytes() != files["tls/ca.pem"]:
        aside.append(ca.parent.rename(folder / f"tls.replaced_{stamp}"))
    for name, content in files.items():
        if not (folder / name).exists():
            write_private(folder / name, content)
    return aside


def _registry_survives(settings: Settings) -> bool:
    """Whether a copy kept by this stack's broker or ingest is at least as new as the backup."""
    with connect(settings) as connection:
        [(version, usernames)] = connection.execute(_SQL["registry"])
    copies = (load_saved(saved_file(settings, kind)) for kind in ("broker", "ingest"))
    return not usernames or any(
        copy.version >= version and {login.username for login in copy.logins} >= set(usernames)
        for copy in copies
    )
