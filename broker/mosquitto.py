"""Mosquitto's files, and its process. Paths are relative, since it may be unable to reach its parents."""

import hashlib
from contextlib import suppress

import psutil

from broker.access import acl_file, password_file
from broker.certificates import server_pem
from broker.locking import locked
from broker.sessions import SERVICE_SOCKET, STORE_FILE, make_saved_sessions_endless
from core.contract import MQTT_PACKET_BYTES_MAX
from core.registry.snapshot import Snapshot, load_saved, saved_file
from core.settings import Settings
from core.settings.field import LOOPBACK
from core.settings.files import write_private

CONFIG_FILE = "mosquitto.conf"
PID_FILE = "mosquitto.pid"

_CONFIG = """\
# Written by dropless from dropless.toml. Changes made here are lost.
# With per_listener_settings, nothing would be queued for an absent bridge.
per_listener_settings false
allow_anonymous false
password_file passwords
acl_file acl
pid_file {pid_file}

persistence true
persistence_file {store_file}
autosave_interval {broker.autosave_seconds}
max_queued_messages {broker.queue_messages}
max_queued_bytes {broker.queue_megabytes}000000
# So that a QoS 0 publish is queued for the bridge, and resent to it, like any other.
upgrade_outgoing_qos true
max_packet_size {packet_bytes}
set_tcp_nodelay true
sys_interval 5

log_dest stderr
log_timestamp_format %Y-%m-%dT%H:%M:%S%z
log_type error
log_type warning
log_type notice
log_type information
"""
# A client that chose its own id could take the bridge's session, and destroy its queue.
_LISTENER = "\nlistener {} {}\nuse_username_as_clientid true\n"
_TLS = "certfile server.pem\nkeyfile server.pem\n"


def prepare(settings: Settings) -> list[str]:
    """Write what Mosquitto needs to start, without PostgreSQL. Returns the arguments after its name."""
    with locked(settings.data_folder("broker")):
        write_files(settings, load_saved(saved_file(settings, "broker")), server_pem(settings))
    make_saved_sessions_endless(settings)
    return ["-c", CONFIG_FILE]


def write_files(
    settings: Settings, snapshot: Snapshot, certificate: str | None, *, verbose: bool = False
) -> str:
    """Returns a topic that the broker service may publish on only once Mosquitto has loaded these files."""
    files = {CONFIG_FILE: _config(settings, verbose), "passwords": password_file(settings, snapshot)}
    if certificate:
        files["server.pem"] = certificate
    digest = hashlib.sha256("".join([*files.values(), acl_file(settings, snapshot, "")]).encode())
    canary_topic = f"$dropless/loaded/{digest.hexdigest()[:32]}"
    files["acl"] = acl_file(settings, snapshot, canary_topic)  # Last, since it vouches for the others.
    for name, text in files.items():
        path = settings.data_folder("mosquitto") / name
        if not path.exists() or path.read_bytes() != text.encode():
            write_private(path, text)
    return canary_topic


def _config(settings: Settings, verbose: bool) -> str:
    mqtt, address = settings.mqtt, settings.network.listen_address
    text = _CONFIG.format(
        broker=settings.broker, packet_bytes=MQTT_PACKET_BYTES_MAX, pid_file=PID_FILE, store_file=STORE_FILE
    )
    if verbose:
        text += "log_type debug\n"
    text += _LISTENER.format(mqtt.port, "127.0.0.1" if mqtt.host in LOOPBACK else "0.0.0.0")
    text += f"\nlistener 0 {SERVICE_SOCKET}\n"  # Only the owner of Mosquitto's folder can reach it.
    if settings.network.host:
        text += _LISTENER.format(mqtt.tls_port, address) + _TLS
    if mqtt.allow_plaintext:
        text += _LISTENER.format(mqtt.plaintext_port, address)
    return text


def find_process(settings: Settings) -> psutil.Process | None:
    """A Mosquitto under the recorded pid. It is surely this stack's only while ours answers on its port."""
    with suppress(FileNotFoundError, ValueError, psutil.NoSuchProcess):
        process = psutil.Process(int((settings.data_folder("mosquitto") / PID_FILE).read_text()))
        if process.name() == "mosquitto" and process.status() != psutil.STATUS_ZOMBIE:
            return process
    return None
