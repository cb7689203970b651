"""The whole registry at one version, as followers keep it in memory and on disk."""

from datetime import datetime
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from core import DroplessError
from core.settings import Settings
from core.settings.files import write_private

FollowerKind = Literal["broker", "ingest"]


class Device(Struct, frozen=True):
    name: str
    labels: dict[str, str]
    added_at: datetime


class Login(Struct, frozen=True):
    username: str
    device: str
    password_hash: str
    replaces: bool
    issued_at: datetime
    revoked_at: datetime | None


class Grant(Struct, frozen=True):
    device: str
    action: Literal["publish", "subscribe"]
    topic_filter: str
    valid_from: datetime
    valid_until: datetime | None


class Snapshot(Struct, frozen=True):
    format: Literal[1] = 1
    version: int = -1
    watch_until: datetime | None = None
    devices: list[Device] = []
    logins: list[Login] = []
    grants: list[Grant] = []

    def live_logins(self) -> dict[str, Login]:
        return {login.username: login for login in self.logins if login.revoked_at is None}

    def beyond(self, other: "Snapshot") -> "Snapshot":
        """What this one knows and the other does not. Logins and grants only ever appear, then end."""
        names = {device.name for device in other.devices}
        revoked = {login.username: bool(login.revoked_at) for login in other.logins}
        ended = {_identity(grant): bool(grant.valid_until) for grant in other.grants}
        return Snapshot(
            devices=[device for device in self.devices if device.name not in names],
            logins=[one for one in self.logins if revoked.get(one.username, -1) < bool(one.revoked_at)],
            grants=[one for one in self.grants if ended.get(_identity(one), -1) < bool(one.valid_until)],
        )


def _identity(grant: Grant) -> tuple[str, str, str, datetime]:
    return grant.device, grant.action, grant.topic_filter, grant.valid_from


def saved_file(settings: Settings, kind: FollowerKind) -> Path:
    return settings.data_folder(kind) / "registry.json"


def save(snapshot: Snapshot, path: Path) -> None:
    write_private(path, msgspec.json.encode(snapshot))


def load_saved(path: Path) -> Snapshot:
    if not path.exists():
        return Snapshot()
    try:
        return msgspec.json.decode(path.read_bytes(), type=Snapshot)
    except msgspec.DecodeError as error:
        raise DroplessError(
            f"{path} is damaged, or from a newer dropless: {error}",
            hint="delete it, and it is written again from PostgreSQL",
        ) from None
