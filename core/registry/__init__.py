"""Who may connect, and as which device."""

from core.registry.changes import (
    Credentials,
    NewDevice,
    add_devices,
    change_device,
    list_devices,
    revoke_devices,
    rotate_logins,
)
from core.registry.following import Follower, wait_for_followers
from core.registry.snapshot import Snapshot

__all__ = [
    "Credentials",
    "Follower",
    "NewDevice",
    "Snapshot",
    "add_devices",
    "change_device",
    "list_devices",
    "revoke_devices",
    "rotate_logins",
    "wait_for_followers",
]
