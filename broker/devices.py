"""Changes to the fleet that return once they are in force, with what each device needs to connect."""

import logging
from collections.abc import Sequence
from typing import Any

from broker.certificates import ca_pem
from core import DroplessError, registry
from core.postgres import Connection
from core.registry import Credentials, NewDevice
from core.settings import Settings

log = logging.getLogger(__name__)

Document = dict[str, Any]
"""The content of a device.json."""


def add_devices(
    settings: Settings, connection: Connection, devices: Sequence[NewDevice | str], *, again: bool = False
) -> list[Document]:
    """With `again`, a name that is in use gets one more login, and keeps the ones that it has."""
    address = _address(settings)
    wanted = [NewDevice(device) if isinstance(device, str) else device for device in devices]
    return _documents(connection, registry.add_devices(connection, wanted, again=again), address)


def rotate_devices(settings: Settings, connection: Connection, names: Sequence[str]) -> list[Document]:
    address = _address(settings)
    return _documents(connection, registry.rotate_logins(connection, names), address)


def revoke_devices(settings: Settings, connection: Connection, names: Sequence[str]) -> None:
    require_managed_broker(settings)
    registry.revoke_devices(connection, names)
    require_in_force(connection)


def require_in_force(connection: Connection) -> None:
    if behind := registry.wait_for_followers(connection):
        raise DroplessError(
            f"the change is saved, but is not yet in force on {', '.join(behind)}",
            hint="it will be once that service runs: see `dropless status`",
        )


def require_managed_broker(settings: Settings) -> None:
    if settings.mqtt.url:
        raise DroplessError(
            "this stack reads from your own broker (mqtt.url), so dropless does not manage its devices",
            hint="manage logins and commands on that broker; `dropless audit` lists the devices heard from",
        )


def _address(settings: Settings) -> Document:
    require_managed_broker(settings)
    tls = settings.network.host is not None
    host = settings.network.host or "127.0.0.1"
    url_host = f"[{host}]" if ":" in host else host
    return {
        "host": host,
        "port": settings.mqtt.tls_port if tls else settings.mqtt.port,
        "tls": tls,
        "ca_pem": ca_pem(settings),
        **({"brokers": list(settings.network.brokers)} if settings.network.brokers else {}),
        "ingest_url": f"{'https' if tls else 'http'}://{url_host}:{settings.ingest.port}",
    }


def _documents(connection: Connection, issued: list[Credentials], address: Document) -> list[Document]:
    try:
        require_in_force(connection)
    except DroplessError as late:  # The passwords exist nowhere else, so they are returned all the same.
        log.warning("%s", late)
    return [
        {"device": one.device, "username": one.username, "password": one.password, **address}
        for one in issued
    ]
