"""Applies the numbered files in migrations/, each once. Released ones are never edited."""

from importlib.resources import files

from psycopg import errors, sql
from psycopg.conninfo import conninfo_to_dict

from core import DroplessError
from core.postgres.connections import Connection, Role, conninfo
from core.settings import Settings

_VERSION_MIN = 15
_VIEW_SCHEMAS = "ingest, readings, fleet"
_READ_VIEWS = f"""
    GRANT USAGE ON SCHEMA {_VIEW_SCHEMAS} TO {{role}};
    GRANT SELECT ON ALL TABLES IN SCHEMA {_VIEW_SCHEMAS} TO {{role}};
    ALTER DEFAULT PRIVILEGES IN SCHEMA {_VIEW_SCHEMAS} GRANT SELECT ON TABLES TO {{role}};
"""
_READ_API_SCHEMA = "GRANT USAGE ON SCHEMA api TO {role}; GRANT SELECT ON ALL TABLES IN SCHEMA api TO {role};"
_GRANTS: dict[Role, str] = {"reader": _READ_VIEWS, "api": _READ_VIEWS + _READ_API_SCHEMA}


def migrate(connection: Connection, settings: Settings) -> None:
    """Bring the database up to this release. Any number of processes may call it at once."""
    _require_suitable(connection)
    try:
        _migrate(connection, settings)
    except (errors.InsufficientPrivilege, errors.DuplicateSchema) as error:
        raise DroplessError(
            f"PostgreSQL: {error.diag.message_primary}",
            hint=f"give dropless a database of its own: CREATE DATABASE ... OWNER {connection.info.user}",
        ) from None


def _require_suitable(connection: Connection) -> None:
    if (version := connection.info.server_version // 10_000) < _VERSION_MIN:
        raise DroplessError(f"PostgreSQL {version} is too old", hint=f"use {_VERSION_MIN} or later")
    if (encoding := connection.info.parameter_status("server_encoding")) != "UTF8":
        raise DroplessError(
            f"the database's encoding is {encoding}, which cannot hold every device's text",
            hint="make one with: CREATE DATABASE ... ENCODING 'UTF8' TEMPLATE template0",
        )


def _migrate(connection: Connection, settings: Settings) -> None:
    known = {
        int(file.name.partition("_")[0]): file
        for file in (files(__package__) / "migrations").iterdir()
        if file.name.endswith(".sql")
    }
    with connection.transaction():
        connection.execute("SELECT pg_advisory_xact_lock(hashtext('dropless migrations'))")
        connection.execute(
            """CREATE SCHEMA IF NOT EXISTS store;
            CREATE TABLE IF NOT EXISTS store.migrations (
                number integer PRIMARY KEY, applied_at timestamptz NOT NULL DEFAULT now())"""
        )
        applied = {number for (number,) in connection.execute("SELECT number FROM store.migrations")}
        if newer := applied - known.keys():
            raise DroplessError(
                f"the database has migration {max(newer)}, from a newer dropless than this one",
                hint="install that release or a later one",
            )
        for number in sorted(known.keys() - applied):
            connection.execute(known[number].read_bytes())
            connection.execute("INSERT INTO store.migrations (number) VALUES (%s)", [number])
        for role, grants in _GRANTS.items():
            name = conninfo_to_dict(conninfo(settings, role)).get("user")
            if name and name != connection.info.user:
                connection.execute(sql.SQL(grants).format(role=sql.Identifier(str(name))))
