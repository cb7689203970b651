"""Keys to the read API: random, shown once, stored as hashes."""

import hashlib
import re
import secrets
from typing import Any

from psycopg.rows import dict_row

from core import DroplessError
from core.postgres import Connection, load_queries
from core.settings import Settings

LINK_KEYS_MAX = 10  # A new console link signs out the browsers of the oldest one past this.

SQL = load_queries("read_api", "keys.sql")
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}")


def digest(key: str) -> bytes:
    return hashlib.sha256(key.encode()).digest()


def add_key(connection: Connection, name: str, *, is_link: bool = False) -> str:
    if not _NAME.fullmatch(name):
        raise DroplessError(
            f"{name!r} cannot name a key",
            hint="use up to 64 letters, digits, dots, dashes and underscores, with a letter or digit first",
        )
    key = "dl_" + secrets.token_urlsafe(32)
    if not connection.execute(SQL["add"], [name, digest(key), is_link]).rowcount:
        raise DroplessError(
            f"the key {name} exists", hint=f"choose another name, or first run: dropless key revoke {name}"
        )
    return key


def revoke_key(connection: Connection, name: str) -> None:
    if not connection.execute(SQL["revoke"], [name]).rowcount:
        raise DroplessError(f"no key is named {name!r}", hint="see: dropless key list")


def list_keys(connection: Connection) -> list[dict[str, Any]]:
    return connection.cursor(row_factory=dict_row).execute(SQL["list"]).fetchall()


def console_link(connection: Connection, settings: Settings) -> str:
    """A link that signs a browser in. Never log it. Browsers do not send the fragment, where the key is."""
    with connection.transaction():
        key = add_key(connection, f"console-{secrets.token_hex(4)}", is_link=True)
        connection.execute(SQL["forget_old_links"], [LINK_KEYS_MAX])
    return f"{settings.api.url}/#key={key}"
