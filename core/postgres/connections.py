import re
from importlib.resources import files
from typing import Any, Literal

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from core.settings import Settings

Connection = psycopg.Connection[tuple[Any, ...]]
Role = Literal["owner", "reader", "api"]

DATABASE = "dropless"
MANAGED_ROLES: dict[Role, str] = {"owner": "dropless", "reader": "dropless_reader", "api": "dropless_api"}

# A silent link must end in an error, not in a wait of minutes. A user's URL can override these.
_LINK_DEFAULTS = {
    "application_name": "dropless",
    "connect_timeout": 5,
    "tcp_user_timeout": 15_000,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "client_encoding": "UTF8",
}
# Whatever the server's own defaults: the locking needs this isolation, and a commit must mean the disk.
_SESSION = """
    SET timezone = 'UTC'; SET datestyle = 'ISO'; SET intervalstyle = 'postgres'; SET jit = off;
    SET default_transaction_isolation = 'read committed';
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'
"""


def conninfo(settings: Settings, role: Role = "owner") -> str:
    postgres = settings.postgres
    if postgres.url:
        url = {"reader": postgres.reader_url, "api": postgres.api_url}.get(role) or postgres.url
        given = conninfo_to_dict(url)
        # Of several hosts, libpq would take the first that answers, even a standby.
        choice = {"target_session_attrs": "primary"} if "," in str(given.get("host")) else {}
        return make_conninfo("", **(_LINK_DEFAULTS | choice | given))  # type: ignore[arg-type]
    passwords = {"owner": postgres.password, "reader": postgres.reader_password, "api": postgres.api_password}
    return make_conninfo(
        "",
        host=postgres.host,
        port=postgres.port,
        dbname=DATABASE,
        user=MANAGED_ROLES[role],
        password=passwords[role],
        **_LINK_DEFAULTS,  # type: ignore[arg-type]
    )


def connect(settings: Settings, role: Role = "owner") -> Connection:
    """An autocommit connection in UTC: group statements with `connection.transaction()`."""
    connection = psycopg.connect(conninfo(settings, role), autocommit=True)
    connection.execute(_SESSION)
    return connection


def load_queries(package: str, name: str) -> dict[str, str]:
    """The statements of a package's SQL file, each under a `-- name: ...` line."""
    text = (files(package) / name).read_text(encoding="utf-8")
    _, *parts = re.split(r"^-- name: (\w+)\n", text, flags=re.MULTILINE)
    return dict(zip(parts[::2], parts[1::2], strict=True))
