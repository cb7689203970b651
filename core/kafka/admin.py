"""Topics, their offsets, and deleting records."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Self

from kafka import KafkaAdminClient, TopicPartition
from kafka.admin import ConfigResource, OffsetSpec
from kafka.errors import KafkaError, TopicAlreadyExistsError

from core import DroplessError
from core.contract import KAFKA_RECORD_BYTES_MAX
from core.kafka.clients import KafkaUnavailable, Partition, kafka_python_settings
from core.settings.pipeline import Kafka

_TOPIC_SETTINGS = {
    "cleanup.policy": "delete",
    "retention.ms": "-1",  # Kafka would delete records whether or not they are stored.
    "retention.bytes": "-1",
    "message.timestamp.type": "LogAppendTime",
    "segment.bytes": str(64 << 20),  # Deleting records frees only closed segments.
    "segment.ms": str(6 * 3600 * 1000),
    "unclean.leader.election.enable": "false",
}


class Admin:
    """Connects when first used, and again after a failure. Every failure is a KafkaUnavailable."""

    def __init__(self, kafka: Kafka, *, timeout: float = 5) -> None:
        self._kafka = kafka
        self._timeout_ms = int(timeout * 1000)
        self._client: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        client, self._client = self._client, None
        if client is not None:
            client.close()

    def ensure_topics(self) -> None:
        """Make the topics that are missing. On the managed Kafka, also add partitions up to the settings."""
        with self._connected() as client:
            present = {topic["name"]: len(topic["partitions"]) for topic in self._describe(client)}
            for name, count in self._kafka.partitions.items():
                if name not in present:
                    self._create(client, name, count)
                elif present[name] < count and self._kafka.servers is None:
                    client.create_partitions({name: count}, raise_errors=False)

    def topic_ids(self) -> dict[Partition, str | None]:
        """Every partition, with its topic's id where the server gives one."""
        with self._connected() as client:
            return {
                (topic["name"], partition["partition_index"]): _topic_id(topic)
                for topic in self._describe(client)
                for partition in topic["partitions"]
            }

    def start_offsets(self) -> dict[Partition, int]:
        return self.offsets_at(dict.fromkeys(self.topic_ids(), OffsetSpec.EARLIEST))

    def end_offsets(self) -> dict[Partition, int]:
        """The offset that each partition's next record will get."""
        return self.offsets_at(dict.fromkeys(self.topic_ids(), OffsetSpec.LATEST))

    def offsets_at(self, times_ms: Mapping[Partition, int]) -> dict[Partition, int]:
        """The first offset appended at or after each time. A partition with none is left out."""
        with self._connected() as client:
            found = client.list_partition_offsets({TopicPartition(*key): ms for key, ms in times_ms.items()})
        return {(key.topic, key.partition): at.offset for key, at in found.items() if at and at.offset >= 0}

    def delete_before(self, offsets: Mapping[Partition, int]) -> None:
        with self._connected() as client:
            client.delete_records({TopicPartition(*key): offset for key, offset in offsets.items()})

    def risks(self) -> list[str]:
        """The topics' settings that can lose a confirmed record, each with its fix."""
        with self._connected() as client:
            topics = self._describe(client)
            resources = [ConfigResource("topic", topic["name"]) for topic in topics]
            configs = client.describe_configs(resources, config_filter="all")["topic"]
        return [
            f"Kafka topic {topic['name']}: {risk}"
            for topic in topics
            for risk in _risks(
                {key: entry["value"] for key, entry in configs[topic["name"]].items()},
                replicas=len(topic["partitions"][0]["replica_nodes"]),
            )
        ]

    def _describe(self, client: Any) -> list[dict[str, Any]]:
        return [
            topic for topic in client.describe_topics(list(self._kafka.partitions)) if topic["partitions"]
        ]

    def _create(self, client: Any, name: str, partitions: int) -> None:
        replicas = min(3, len(client.describe_cluster()["brokers"]))
        durability = {"min.insync.replicas": "2"} if replicas > 1 else {"flush.messages": "1"}
        options = {
            "num_partitions": partitions,
            "replication_factor": replicas,
            "configs": _TOPIC_SETTINGS | durability,
        }
        try:
            client.create_topics({name: options}, wait_for_metadata=True)
        except TopicAlreadyExistsError:
            pass  # Another service got there first.
        except KafkaError as error:
            if error.retriable:
                raise
            raise DroplessError(
                f"Kafka has no topic {name}, and would not make it ({error})",
                hint=f"create it with {partitions} partitions, or name another in the [kafka] settings",
            ) from None

    @contextmanager
    def _connected(self) -> Iterator[Any]:
        try:
            if self._client is None:
                self._client = KafkaAdminClient(
                    **kafka_python_settings(self._kafka),
                    request_timeout_ms=self._timeout_ms,
                    bootstrap_timeout_ms=self._timeout_ms,
                )
            yield self._client
        except (KafkaError, OSError) as error:
            self.close()
            raise KafkaUnavailable(self._kafka, error) from None


def _topic_id(topic: Mapping[str, Any]) -> str | None:
    text = str(topic.get("topic_id") or "")
    return text if text.strip("0-") else None


def _risks(config: Mapping[str, str], *, replicas: int) -> Iterable[str]:
    if "compact" in config.get("cleanup.policy", ""):
        yield "compaction keeps only each device's last message; set cleanup.policy=delete"
    if config.get("retention.ms", "-1") != "-1" or config.get("retention.bytes", "-1") != "-1":
        yield (
            "its retention deletes records that a stopped writer has not stored; "
            "keep retention.ms and retention.bytes above your longest outage"
        )
    if config.get("unclean.leader.election.enable") == "true":
        yield "a replica that is behind can become leader; set unclean.leader.election.enable=false"
    if config.get("min.insync.replicas") == "1" and (replicas > 1 or config.get("flush.messages") != "1"):
        yield (
            "a record is confirmed while only one machine's memory holds it; "
            + ("set min.insync.replicas=2" if replicas > 1 else "set flush.messages=1, or use three replicas")
        )
    if int(config.get("max.message.bytes", KAFKA_RECORD_BYTES_MAX)) < KAFKA_RECORD_BYTES_MAX:
        yield f"large messages would be refused for ever; set max.message.bytes={KAFKA_RECORD_BYTES_MAX}"
