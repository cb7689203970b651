"""What a stack consists of, given its settings."""

from core import DroplessError
from core.settings import Settings
from stack.child import Child
from stack.servers.dashboards import Grafana, Prometheus
from stack.servers.kafka import Kafka
from stack.servers.mosquitto import Mosquitto
from stack.servers.postgres import Postgres
from stack.services import Service

SERVERS = ("mosquitto", "kafka", "postgres")


def children(settings: Settings) -> dict[str, Child]:
    """What `up` runs, in the order that a reading passes through."""
    own_broker = not settings.mqtt.url
    wanted = [
        (Mosquitto(settings), own_broker),
        (Kafka(settings), not settings.kafka.servers),
        (Postgres(settings), not settings.postgres.url),
        (Service(settings, "broker"), own_broker),
        (Service(settings, "bridge"), True),
        (Service(settings, "ingest"), own_broker),
        *((Service(settings, "writer", index), True) for index in range(settings.writer.processes)),
        (Service(settings, "api"), True),
        (Service(settings, "monitor"), True),
        *((child, child.wanted) for child in (Prometheus(settings), Grafana(settings))),
    ]
    return {child.name: child for child, runs in wanted if runs}


def child_named(settings: Settings, name: str) -> Child:
    known = children(settings)
    if name not in known:
        raise DroplessError(f"this stack runs no {name!r}", hint=f"its services are: {', '.join(known)}")
    return known[name]
