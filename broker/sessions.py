"""Keeps Mosquitto's sessions safe across a reload.

A reload checks every session's password, offline ones too. A session fails if it is revoked, or if it was
loaded from disk, where no password is kept. In Mosquitto 2.0.11 a session that fails:

- loses its ACL, so that nothing more is queued for it;
- if it has an MQTT 5 expiry, joins the expiry list again. The stale entry later frees some other
  client's session, or crashes the broker.
"""

import mmap
import socket
import struct
import tempfile
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

import mqtt5

from core.settings import Settings

NEVER_EXPIRES = 0xFFFFFFFF
SERVICE_SOCKET = "service.sock"  # The one listener on which a client chooses its id.
STORE_FILE = "mosquitto.db"

_RECEIVE_MAX = 65_534  # Never less than the bridge's, in case the session keeps it.
_TIMEOUT_SECONDS = 5
_STORE_MAGIC, _STORE_HEAD = b"\x00\xb5\x00mosquitto db", struct.Struct("!15s4xI")
_STORE_VERSIONS = (5, 6)
_CHUNK_HEAD, _CLIENT_CHUNK = struct.Struct("!II"), 6
_CLIENT = struct.Struct("!8xI")  # The chunk begins with the time of expiry, then its interval.


def make_saved_sessions_endless(settings: Settings) -> None:
    """Before Mosquitto starts. A session that never expires is never in the expiry list."""
    path = settings.data_folder("mosquitto") / STORE_FILE
    if not path.exists() or path.stat().st_size < _STORE_HEAD.size:
        return
    with path.open("r+b") as file, mmap.mmap(file.fileno(), 0) as store:
        magic, version = _STORE_HEAD.unpack_from(store)
        if magic != _STORE_MAGIC or version not in _STORE_VERSIONS:
            return
        position, last = _STORE_HEAD.size, len(store) - _CHUNK_HEAD.size - _CLIENT.size
        while position <= last:
            kind, length = _CHUNK_HEAD.unpack_from(store, position)
            position += _CHUNK_HEAD.size
            if kind == _CLIENT_CHUNK:
                store[position + 8 : position + _CLIENT.size] = NEVER_EXPIRES.to_bytes(4)
            position += length


def remind_of_bridge(settings: Settings) -> bool:
    """Log in as the absent bridge, so that its session has a password again. False if that is refused."""
    login = mqtt5.ConnectPacket(
        settings.broker.bridge_login,
        username=settings.broker.bridge_login,
        password=settings.mqtt.bridge_password.encode(),
        clean_start=False,
        session_expiry_interval=NEVER_EXPIRES,
        receive_max=_RECEIVE_MAX,
    )
    with socket.create_connection((settings.mqtt.host, settings.mqtt.port), _TIMEOUT_SECONDS) as connection:
        return _visit(connection, login)


def end_sessions(settings: Settings, usernames: Collection[str]) -> None:
    """Each would otherwise also stay, and collect a copy of whatever is sent to its device's name."""
    if not usernames:
        return
    username, password = settings.broker.service_login, settings.broker.password.encode()
    with tempfile.TemporaryDirectory() as short:  # A socket's path is limited to about 100 bytes.
        path = Path(short, "socket")
        path.symlink_to(settings.data_folder("mosquitto") / SERVICE_SOCKET)
        for session in usernames:
            with socket.socket(socket.AF_UNIX) as connection:
                connection.settimeout(_TIMEOUT_SECONDS)
                connection.connect(str(path))
                _visit(
                    connection,
                    mqtt5.ConnectPacket(session, username=username, password=password, clean_start=True),
                )


def _visit(connection: socket.socket, login: mqtt5.ConnectPacket) -> bool:
    """It acknowledges no message, and leaves no session where it found none."""
    connection.sendall(login.write())
    with connection.makefile("rb") as incoming:
        head = incoming.read(2)  # Mosquitto's CONNACK is short enough for a length of one byte.
        if len(head) < 2:
            raise ConnectionError("Mosquitto closed the connection")
        answer, _ = mqtt5.read(memoryview(head + incoming.read(head[1])))
    assert isinstance(answer, mqtt5.ConnAckPacket)
    with suppress(OSError):
        expiry = None if answer.session_present else 0
        connection.sendall(mqtt5.DisconnectPacket(session_expiry_interval=expiry).write())
    return answer.reason_code == mqtt5.ConnAckReasonCode.SUCCESS
