"""The text of Mosquitto's password and ACL files."""

import hashlib
from collections import defaultdict

from core import DroplessError
from core.registry import Snapshot
from core.registry.passwords import SALT_BYTES, hash_password
from core.settings import Settings
from edge_sensor.protocol import acks_topic, commands_topic, receipts_topic

PROBE_TOPICS = "devices/~probe"  # No device has this name, and no grant can reach it.


def password_file(settings: Settings, snapshot: Snapshot) -> str:
    broker = settings.broker
    if not (settings.mqtt.bridge_password and broker.password):
        raise DroplessError(
            "mqtt.bridge_password or broker.password is empty", hint="set both in secrets.toml"
        )
    services = {
        broker.bridge_login: settings.mqtt.bridge_password,
        broker.service_login: broker.password,
        broker.probe_login: broker.password,
    }
    # A fixed salt keeps the file the same from one start to the next, which spares a reload.
    hashes = {
        username: hash_password(password, hashlib.sha256(username.encode()).digest()[:SALT_BYTES])
        for username, password in services.items()
    }
    hashes |= {username: login.password_hash for username, login in snapshot.live_logins().items()}
    return "".join(f"{username}:{password_hash}\n" for username, password_hash in hashes.items())


def acl_file(settings: Settings, snapshot: Snapshot, canary_topic: str) -> str:
    broker = settings.broker
    blocks = {
        # If the bridge ever connected without its first line, Mosquitto would delete its queue.
        broker.bridge_login: ["read #", "read $SYS/#", f"write {receipts_topic('+')}"],
        broker.service_login: [
            f"write {commands_topic('+')}",
            f"read {acks_topic('+')}",
            f"write {canary_topic}",
        ],
        broker.probe_login: [f"write {PROBE_TOPICS}/#"],
    }
    granted = defaultdict(list)
    for grant in snapshot.grants:
        if grant.valid_until is None:
            access = "write" if grant.action == "publish" else "read"
            granted[grant.device].append(f"{access} {grant.topic_filter}")
    # Mosquitto searches its list of blocks for each one that it loads, so first logins use patterns.
    for name, login in snapshot.live_logins().items():
        if name != login.device:
            by_pattern = [f"deny devices/{name}/#", f"deny outbox/{name}/#"]
            blocks[name] = by_pattern + _own_topics(login.device) + granted[login.device]
        elif granted[name]:
            blocks[name] = granted[name]
    lines = [f"pattern {rule}" for rule in _own_topics("%u")]
    for username, rules in blocks.items():
        lines += ["", f"user {username}", *(f"topic {rule}" for rule in rules)]
    return "\n".join(lines) + "\n"


def _own_topics(device: str) -> list[str]:
    return [
        f"write devices/{device}/#",
        f"write outbox/{device}/#",
        f"read {receipts_topic(device)}",
        f"read {commands_topic(device)}",
        f"write {acks_topic(device)}",
    ]
