"""The numbers that say whether data is flowing. Metrics, `status` and the console all show these."""

from datetime import datetime

from msgspec import Struct

from core.postgres import Connection, load_queries
from core.settings import Settings
from monitoring.audit import Totals

_QUERIES = load_queries(__package__, "signals.sql")


class Flow(Struct):
    rows_per_minute: int
    messages_per_minute: int
    dead_letters_per_minute: int
    dead_letters_last_hour: int
    unmapped_last_hour: int
    gaps: int
    gaps_last_day: int


class Minute(Struct):
    minute: datetime
    messages: int
    rows: int
    dead_letters: int
    repeats: int
    unmapped: int


class PartitionLag(Struct):
    topic: str
    partition: int
    messages: int
    seconds: float | None  # The age of the oldest record that is not stored. None if Kafka did not give it.


class Lag(Struct):
    messages: int  # Of all partitions.
    seconds: float  # Of the worst.
    partitions: list[PartitionLag]


class Fleet(Struct):
    """Revoked devices are left out."""

    devices: int
    live: int
    silent: int
    never_heard: int
    longest_silence_seconds: float
    backlog_readings: int  # Waiting in outboxes, by each device's newest report.
    devices_with_backlog: int


class Broker(Struct):
    """What the bridge has seen."""

    broker_dropped: int | None = None  # None until the broker says.
    spooled_messages: int = 0
    sessions_lost: int = 0


class Disk(Struct):
    """The one that holds the stack's folder."""

    free_bytes: int
    size_bytes: int
    days_until_full: float | None  # None while it is not filling, or has not been watched for long enough.


class Signals(Struct, kw_only=True):
    """A part that could not be measured is None, never an old or made-up value."""

    measured_at: datetime
    flow: Flow | None = None
    lag: Lag | None = None
    fleet: Fleet | None = None
    audit: Totals | None = None
    broker: Broker | None = None
    disk: Disk | None = None
    unreachable: dict[str, str] = {}  # For postgres, kafka and bridge: why it could not be asked.
    risks: list[str] = []  # Settings of the user's own servers that would break the promise.
    problems: list[str] = []  # Each makes the stack unhealthy.
    warnings: list[str] = []


def read_flow(connection: Connection) -> Flow:
    (row,) = connection.execute(_QUERIES["flow"])
    return Flow(*row)


def read_fleet(connection: Connection, settings: Settings) -> Fleet:
    (row,) = connection.execute(_QUERIES["fleet"], [settings.monitor.silent_after_minutes])
    return Fleet(*row)


def read_minutes(connection: Connection, count: int = 60) -> list[Minute]:
    """What the writers stored in each of the last minutes, oldest first. The last is still running."""
    return [Minute(*row) for row in connection.execute(_QUERIES["minutes"], [count])]
