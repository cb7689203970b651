"""Links to the servers that are kept between measurements. Each belongs to one thread at a time."""

from collections.abc import Mapping

from core.kafka import Admin, KafkaUnavailable, Partition, RecordReader
from core.postgres import Connection, connect
from core.settings import Settings
from core.settings.pipeline import Kafka
from monitoring.progress import EndOffsets

KAFKA_SECONDS_MAX = 3


class Database:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._connection: Connection | None = None

    def connection(self) -> Connection:
        if self._connection is None or self._connection.closed:
            self._connection = connect(self._settings, "reader")
            self._connection.execute("SET statement_timeout = '10min'")  # The role's own suits dashboards.
        return self._connection

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()


class Log:
    """Kafka's partitions."""

    def __init__(self, kafka: Kafka) -> None:
        self._kafka = kafka
        self._admin = Admin(kafka, timeout=KAFKA_SECONDS_MAX)
        self._reader: RecordReader | None = None
        self._arrivals: dict[Partition, tuple[int, float]] = {}

    def end_offsets(self) -> EndOffsets:
        return self._admin.end_offsets()

    def end_offsets_if_reachable(self) -> EndOffsets | None:
        try:
            return self.end_offsets()
        except KafkaUnavailable:
            return None

    def arrival_times(self, offsets: Mapping[Partition, int]) -> dict[Partition, float]:
        """When the first record that Kafka still has, from each offset on, reached the bridge."""
        known = {key: found for key, found in self._arrivals.items() if found[0] == offsets.get(key)}
        if wanted := offsets.keys() - known.keys():
            starts = self._admin.start_offsets()
            self._reader = self._reader or RecordReader(self._kafka, timeout=KAFKA_SECONDS_MAX)
            records = self._reader.first_from({key: max(offsets[key], starts.get(key, 0)) for key in wanted})
            known |= {key: (offsets[key], record.received_at / 1e6) for key, record in records.items()}
        self._arrivals = known
        return {key: arrival for key, (_, arrival) in known.items()}

    def close(self) -> None:
        self._admin.close()
        if self._reader is not None:
            self._reader.close()
