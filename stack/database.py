"""The managed cluster's roles and database, and the migrations on any cluster."""

import psycopg
from psycopg import sql
from psycopg.conninfo import make_conninfo

from core.postgres import Connection, connect, conninfo, load_queries, migrate
from core.postgres.connections import DATABASE, MANAGED_ROLES
from core.settings import Settings

ADMIN_ROLE = "postgres"
_QUERIES = load_queries(__package__, "database.sql")


def prepare_database(settings: Settings) -> None:
    """Safe to repeat, and repeated at each start, so that roles follow secrets.toml."""
    if not settings.postgres.url:
        with connect_as_admin(settings) as admin:
            prepare_roles(admin, settings)
    with connect(settings) as connection:
        migrate(connection, settings)
    if settings.postgres.url:  # So that `up` names a wrong reader_url or api_url at once.
        for role in ("reader", "api"):
            connect(settings, role).close()


def connect_as_admin(settings: Settings) -> Connection:
    login = make_conninfo(
        conninfo(settings), dbname="postgres", user=ADMIN_ROLE, password=settings.postgres.admin_password
    )
    return psycopg.connect(login, autocommit=True)


def prepare_roles(admin: Connection, settings: Settings) -> None:
    postgres = settings.postgres
    passwords = {"owner": postgres.password, "reader": postgres.reader_password, "api": postgres.api_password}

    def run(query: str, **parts: sql.Composable) -> None:
        admin.execute(sql.SQL(_QUERIES[query]).format(database=sql.Identifier(DATABASE), **parts))

    roles = {name for (name,) in admin.execute("SELECT rolname FROM pg_roles")}
    for role, name in MANAGED_ROLES.items():
        if name not in roles:
            run("create_role", role=sql.Identifier(name))
        # Hashed here, so that no statement which the server might log holds a password.
        hashed = admin.pgconn.encrypt_password(passwords[role].encode(), name.encode(), b"scram-sha-256")
        run("set_password", role=sql.Identifier(name), password=sql.Literal(hashed.decode()))
    if not admin.execute("SELECT FROM pg_database WHERE datname = %s", [DATABASE]).rowcount:
        run("create_database", role=sql.Identifier(MANAGED_ROLES["owner"]))
    for name in (MANAGED_ROLES["reader"], MANAGED_ROLES["api"]):
        run("limit_reader", role=sql.Identifier(name))
