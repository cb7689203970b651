"""Changes to the registry. Each is one transaction that also raises the version."""

import json
import re
import secrets
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import msgspec
from msgspec import Struct
from psycopg.rows import dict_row

from core import DroplessError
from core.postgres import Connection, load_queries
from core.registry.grants import PublishGrants, check_grant
from core.registry.passwords import hash_password, new_password
from core.registry.snapshot import Snapshot
from edge_sensor.protocol import NAME_PATTERN

SQL = load_queries(__package__, "queries.sql")

LABEL_CHARS_MAX = 200
DEVICE_PLACEHOLDER = "{device}"
_UNSTORABLE = re.compile(r"[\0\ud800-\udfff]")


class NewDevice(Struct, frozen=True):
    name: str
    labels: Mapping[str, str] = {}
    publish: Sequence[str] = ()
    """Vendor topic filters, in which {device} stands for the name."""
    subscribe: Sequence[str] = ()

    def grants(self) -> list[tuple[str, str, str]]:
        return [
            (self.name, action, topic_filter.replace(DEVICE_PLACEHOLDER, self.name))
            for action, filters in (("publish", self.publish), ("subscribe", self.subscribe))
            for topic_filter in filters
        ]

    def check(self) -> None:
        if not NAME_PATTERN.fullmatch(self.name):
            raise DroplessError(
                f"{self.name[:80]!r} cannot be a device's name",
                hint="use up to 64 ASCII letters, digits and _ . -, and do not begin with . or -",
            )
        for key, value in self.labels.items():
            if not key or _UNSTORABLE.search(key + value) or max(len(key), len(value)) > LABEL_CHARS_MAX:
                raise DroplessError(
                    f"{self.name}: the label {key[:40]!r}={value[:40]!r} cannot be stored",
                    hint=f"give it a key, and keep both to {LABEL_CHARS_MAX} characters of UTF-8",
                )
        for _, _, topic_filter in self.grants():
            check_grant(topic_filter)


class Credentials(Struct, frozen=True):
    device: str
    username: str
    password: str


def add_devices(
    connection: Connection, devices: Sequence[NewDevice], *, again: bool = False
) -> list[Credentials]:
    """Add all or none. With `again`, a name that is in use gets one more login instead of an error."""
    for device in devices:
        device.check()
    names = [device.name for device in devices]
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise DroplessError(f"named more than once: {_some(twice)}", hint="name each device once")
    with _change(connection):
        active = _states(connection, names)
        if not again and (taken := [name for name in names if active.get(name)]):
            raise DroplessError(
                f"already added: {_some(taken)}",
                hint=f"nothing was changed; for a new password, run: dropless device rotate {taken[0]}",
            )
        rows = [{"name": device.name, "labels": dict(device.labels)} for device in devices]
        connection.execute(SQL["add_devices"], [json.dumps(rows)])
        _grant(connection, [grant for device in devices for grant in device.grants()])
        return _issue(connection, names, known=active, replaces=False)


def rotate_logins(connection: Connection, names: Sequence[str]) -> list[Credentials]:
    """One more login for each device. Its first use revokes the earlier ones."""
    with _change(connection):
        require_active(connection, names)
        return _issue(connection, list(dict.fromkeys(names)), known=set(names), replaces=True)


def change_device(connection: Connection, more: NewDevice, withdraw: Sequence[str] = ()) -> None:
    """Add labels and grants, and end the grants of the filters in `withdraw`. An empty label is removed."""
    more.check()
    with _change(connection):
        require_active(connection, [more.name])
        for topic_filter in withdraw:
            if not connection.execute(SQL["end_grant"], [more.name, topic_filter]).rowcount:
                raise DroplessError(
                    f"{more.name} has no grant of {topic_filter!r}", hint="see `dropless device list`"
                )
        labels = {key: value or None for key, value in more.labels.items()}
        connection.execute(SQL["set_labels"], [json.dumps(labels), more.name])
        _grant(connection, more.grants())


def revoke_devices(connection: Connection, names: Sequence[str]) -> None:
    with _change(connection):
        require_known(connection, names)
        connection.execute(SQL["revoke_logins"], [list(names)])
        connection.execute(SQL["settle_devices"])


def revoke_replaced_logins(connection: Connection, used: Collection[str]) -> None:
    with _change(connection):
        connection.execute(SQL["revoke_replaced_logins"], [list(used)])


def watch_for_denials(connection: Connection, duration: timedelta) -> None:
    with _change(connection):
        connection.execute(SQL["watch"], [duration])


def put_back(connection: Connection, missing: Snapshot) -> None:
    """Give a database that has fallen behind what a follower remembers."""
    with _change(connection):
        for table in ("devices", "logins", "grants"):
            rows = msgspec.json.encode(getattr(missing, table)).decode()
            connection.execute(SQL[f"put_back_{table}"], [rows])
        connection.execute(SQL["settle_devices"])


def list_devices(
    connection: Connection, labels: Mapping[str, str] | None = None, name: str | None = None
) -> list[dict[str, Any]]:
    selection = {"labels": json.dumps(dict(labels or {})), "name": name}
    return connection.cursor(row_factory=dict_row).execute(SQL["list_devices"], selection).fetchall()


def require_active(connection: Connection, names: Sequence[str]) -> None:
    if revoked := [name for name, active in require_known(connection, names).items() if not active]:
        raise DroplessError(
            f"revoked: {_some(revoked)}", hint=f"to use it again, run: dropless device add {revoked[0]}"
        )


def require_known(connection: Connection, names: Sequence[str]) -> dict[str, bool]:
    active = _states(connection, [name for name in names if NAME_PATTERN.fullmatch(name)])
    if unknown := [repr(name) for name in names if name not in active]:
        raise DroplessError(f"no device is named {_some(unknown)}", hint="see `dropless device list`")
    return active


@contextmanager
def _change(connection: Connection) -> Iterator[None]:
    with connection.transaction():
        connection.execute("SET LOCAL synchronous_commit = on")
        connection.execute(SQL["raise_version"])
        yield


def _states(connection: Connection, names: list[str]) -> dict[str, bool]:
    return dict(connection.execute(SQL["states"], [names]).fetchall())


def _issue(
    connection: Connection, names: list[str], *, known: Collection[str], replaces: bool
) -> list[Credentials]:
    # A username is also a session, so none is used twice. A count could repeat after a restore.
    usernames = [f"{name}~{secrets.token_hex(4)}" if name in known else name for name in names]
    passwords = [new_password() for _ in names]
    connection.execute(SQL["add_logins"], [replaces, usernames, names, list(map(hash_password, passwords))])
    return list(map(Credentials, names, usernames, passwords))


def _grant(connection: Connection, grants: list[tuple[str, str, str]]) -> None:
    if not grants:
        return
    held = PublishGrants()
    for device, topic_filter in connection.execute(SQL["publish_grants"]):
        held.add(device, topic_filter)
    for device, action, topic_filter in grants:
        if action != "publish":
            continue
        if rival := held.rival(device, topic_filter):
            raise DroplessError(
                f"{device}'s filter {topic_filter!r} overlaps {rival[0]}'s {rival[1]!r}",
                hint=f"a topic has one sender: narrow the filter, or put {DEVICE_PLACEHOLDER} in it",
            )
        held.add(device, topic_filter)
    connection.execute(SQL["add_grants"], list(map(list, zip(*grants, strict=True))))


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")
