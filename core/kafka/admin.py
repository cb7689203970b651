"""Topics, their offsets, and deleting records."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Self

from kafka import KafkaAdminClient, TopicPartition
from kafka.admin import ConfigResource, OffsetSpec
from kafka.errors import GroupAuthorizationFailedError, KafkaError, TopicAlreadyExistsError

from core.kafka.clients import (
    KafkaRefused,
    KafkaUnavailable,
    Partition,
    connection_failure,
    kafka_python_settings,
)
from core.kafka.risks import topic_risks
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

    def require_access(self) -> None:
        """That this login may read the topics in the writers' group."""
        kafka = self._kafka
        with self._connected() as client:
            for topic in self._describe(client):
                if not _may(topic, "READ"):
                    raise self._denied(f"read the topic {topic['name']}")
            try:
                client.list_group_offsets(kafka.group)
            except GroupAuthorizationFailedError:
                raise self._denied(f"read as the group {kafka.group}") from None

    def risks(self) -> list[str]:
        """The topics' settings that can lose a confirmed record or hold one up, each with its fix."""
        with self._connected() as client:
            return [
                f"Kafka topic {topic['name']}: {risk}"
                for topic in self._describe(client)
                for risk in self._risks_of(client, topic)
            ]

    def _risks_of(self, client: Any, topic: Mapping[str, Any]) -> Iterator[str]:
        if not _may(topic, "WRITE"):
            yield f"this login cannot write to it; allow {self._kafka.username} to Write"
        if not _may(topic, "DESCRIBE_CONFIGS"):
            yield f"its settings cannot be checked; allow {self._kafka.username} to DescribeConfigs"
            return
        found = client.describe_configs([ConfigResource("topic", topic["name"])], config_filter="all")
        yield from topic_risks(
            {key: entry["value"] for key, entry in found["topic"][topic["name"]].items()},
            replicas=min(len(partition["replica_nodes"]) for partition in topic["partitions"]),
            retention_hours=self._kafka.retention_hours,
        )

    def _denied(self, deed: str) -> KafkaRefused:
        return KafkaRefused(
            self._kafka, f"{self._kafka.username} may not {deed}", hint="allow that in Kafka's ACLs"
        )

    def _describe(self, client: Any) -> list[dict[str, Any]]:
        return [
            topic for topic in client.describe_topics(list(self._kafka.partitions)) if topic["partitions"]
        ]

    def _create(self, client: Any, name: str, partitions: int) -> None:
        hint = f"create it with {partitions} partitions and let this login see it, or name another in [kafka]"
        if self._kafka.profile == "event-hubs":  # Its retention and partitions are set through Azure.
            raise KafkaRefused(self._kafka, f"it has no event hub {name}", hint=hint)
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
            raise KafkaRefused(
                self._kafka, f"it has no topic {name}, and would not make it ({error.message})", hint=hint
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
            if self._client is None and self._kafka.servers:
                raise connection_failure(self._kafka) from None
            self.close()
            raise KafkaUnavailable(self._kafka, error) from None


def _topic_id(topic: Mapping[str, Any]) -> str | None:
    text = str(topic.get("topic_id") or "")
    return text if text.strip("0-") else None


def _may(topic: Mapping[str, Any], operation: str) -> bool:
    """A server that does not say is given the benefit of the doubt."""
    return operation in (topic.get("authorized_operations") or [operation])
