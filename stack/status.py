"""Each service's state, pid and address."""

from dataclasses import dataclass
from typing import Literal
from urllib.parse import urlsplit

from psycopg.conninfo import conninfo_to_dict

from core.settings import Settings
from stack.catalog import children
from stack.child import Child
from stack.records import SUPERVISOR, Records

State = Literal["running", "starting", "failing", "stopped", "external"]


@dataclass(frozen=True)
class ServiceStatus:
    state: State
    """`running` once it has been ready, even if it is now waiting out another's outage."""
    pid: int | None
    address: str
    problem: str | None = None
    """Why it is `failing`."""


def services(settings: Settings) -> dict[str, ServiceStatus]:
    """From the stack's own records, with no connection made."""
    if settings.monitor.services_by_name:  # Each is in a container of its own, which we do not run.
        named = children(settings).items()
        return {name: ServiceStatus("external", None, f"{_container(name)}:{c.port}") for name, c in named}
    records = Records(settings)
    supervised = supervisor_pid(settings) is not None
    external = {name: ServiceStatus("external", None, at) for name, at in _external(settings).items()}
    return external | {
        name: _status(child, records, supervised) for name, child in children(settings).items()
    }


def supervisor_pid(settings: Settings) -> int | None:
    process = Records(settings).read(SUPERVISOR).running
    return process.pid if process else None


def _container(name: str) -> str:
    return "broker" if name == "mosquitto" else name


def _status(child: Child, records: Records, supervised: bool) -> ServiceStatus:
    record = records.read(child.name)
    pid = process.pid if (process := record.running) else None
    if pid and record.ready:
        return ServiceStatus("running", pid, child.address)
    if not pid and (not supervised or records.held(child.name)):
        return ServiceStatus("stopped", None, child.address)
    return ServiceStatus("failing" if record.problem else "starting", pid, child.address, record.problem)


def _external(settings: Settings) -> dict[str, str]:
    """Addresses only: the URLs may hold passwords."""
    found = {}
    if settings.mqtt.url:
        found["mosquitto"] = urlsplit(settings.mqtt.url).netloc.rpartition("@")[2]
    if settings.kafka.servers:
        found["kafka"] = settings.kafka.servers
    if settings.postgres.url:
        parts = conninfo_to_dict(settings.postgres.url)
        found["postgres"] = f"{parts.get('host', 'localhost')}:{parts.get('port', 5432)}"
    return found
