"""Reads records: as a member of the writers' group, or at chosen offsets."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Self

import confluent_kafka
from confluent_kafka import KafkaError, KafkaException, TopicPartition

from core.kafka.clients import KafkaUnavailable, Partition, confluent_settings
from core.kafka.record import CUT_FROM_HEADER, RECEIVED_AT_HEADER, TOPIC_HEADER, Record
from core.settings.pipeline import Kafka

_SETTINGS = {
    "enable.auto.commit": False,  # A timer would commit offsets of rows not stored yet.
    "enable.auto.offset.store": False,
    "auto.offset.reset": "error",  # Any other value would jump over missing records in silence.
    "check.crcs": True,
    # These bound memory, whatever the backlog.
    "queued.max.messages.kbytes": 8 << 10,
    "queued.min.messages": 30_000,
    "fetch.max.bytes": 4 << 20,
    "max.partition.fetch.bytes": 512 << 10,  # So that one fetch has some of every partition.
    "fetch.queue.backoff.ms": 5,
    "fetch.error.backoff.ms": 100,
}
_TAKE_MAX = 2_000
_RECEIVED_AT_DIGITS = 16  # From 2001 to 2286.


Runs = dict[Partition, list[Record]]


class _Consumer:
    def __init__(self, kafka: Kafka, settings: Mapping[str, Any]) -> None:
        self._kafka = kafka
        self._consumer = confluent_kafka.Consumer(confluent_settings(kafka) | _SETTINGS | dict(settings))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._consumer.close()

    def read(self, *, count: int, size: int, wait: float, linger: float = 0) -> Runs:
        """Wait for a record, then linger for more, up to `count` of them or about `size` bytes."""
        runs: Runs = {}
        try:
            taken = self._consumer.consume(1, wait)
            deadline = time.monotonic() + linger
            while taken:
                count -= len(taken)
                size -= self._sort_into(runs, taken)
                if count <= 0 or size <= 0:
                    break
                # With no timeout, it takes only what is already fetched, which is bounded in bytes.
                while not (taken := self._consumer.consume(min(count, _TAKE_MAX), 0)):
                    if (left := deadline - time.monotonic()) <= 0:
                        break
                    time.sleep(min(left, 0.01))
        except KafkaException as error:
            raise KafkaUnavailable(self._kafka, error.args[0].str()) from None
        return runs

    def _sort_into(self, runs: Runs, taken: Iterable[Any]) -> int:
        size = 0
        for message in taken:
            if message.error() is not None:
                if message.error().code() == KafkaError._PARTITION_EOF:
                    self._reached_end((message.topic(), message.partition()))
                    continue
                raise KafkaException(message.error())
            partition = (message.topic(), message.partition())
            payload = message.value() or b""
            match message.headers():
                case [("mqtt_topic", topic), ("received_at", at)] if (
                    topic and at and len(at) == _RECEIVED_AT_DIGITS and at.isdigit()
                ):
                    record = Record(
                        message.offset(),
                        topic.decode(errors="replace"),
                        payload,
                        int(at),
                        message.timestamp()[1],
                    )
                case headers:
                    record = _unusual_record(message, dict(headers or ()))
            if partition not in runs:
                runs[partition] = []
            runs[partition].append(record)
            size += len(payload) + len(record.topic)
        return size

    def _reached_end(self, partition: Partition) -> None:
        """Called only with enable.partition.eof."""


def _unusual_record(message: Any, headers: Mapping[str, bytes | None]) -> Record:
    """One with more headers than two, or fewer. Whoever wrote it, it still becomes a raw row."""

    def number(name: str) -> int:
        digits = headers.get(name) or b""
        return int(digits) if digits.isdigit() and len(digits) <= _RECEIVED_AT_DIGITS else 0

    appended_at = min(max(message.timestamp()[1], 0) * 1000, 10**_RECEIVED_AT_DIGITS)
    return Record(
        message.offset(),
        (headers.get(TOPIC_HEADER) or b"").decode(errors="replace"),
        message.value() or b"",
        number(RECEIVED_AT_HEADER) or appended_at,
        message.timestamp()[1],
        number(CUT_FROM_HEADER),
    )


class GroupConsumer(_Consumer):
    """A member of the writers' group. `resume` says where each partition that it is given begins."""

    def __init__(
        self,
        kafka: Kafka,
        member: str,
        resume: Callable[[list[Partition]], Mapping[Partition, int]],
        release: Callable[[list[Partition]], None],
    ) -> None:
        super().__init__(
            kafka,
            {
                "group.id": kafka.group,
                "group.protocol": "classic",  # The newer one takes 45 s to replace a dead member.
                "partition.assignment.strategy": "cooperative-sticky",
                "fetch.wait.max.ms": 1_000,
            }
            | (
                {"session.timeout.ms": 30_000, "heartbeat.interval.ms": 3_000}
                if kafka.profile == "event-hubs"
                # Under a fixed name, a restarted writer gets its partitions back at once.
                else {
                    "session.timeout.ms": 6_000,
                    "heartbeat.interval.ms": 1_000,
                    "group.instance.id": member,
                }
            ),
        )

        def on_assign(consumer: confluent_kafka.Consumer, given: list[TopicPartition]) -> None:
            offsets = resume([(each.topic, each.partition) for each in given])
            consumer.incremental_assign(_positions(offsets))

        def on_revoke(_: confluent_kafka.Consumer, taken: list[TopicPartition]) -> None:
            release([(each.topic, each.partition) for each in taken])

        self._consumer.subscribe(list(kafka.partitions), on_assign=on_assign, on_revoke=on_revoke)

    def end_offset(self, partition: Partition) -> int:
        """As of the last fetch, and negative before the first."""
        return self._consumer.get_watermark_offsets(TopicPartition(*partition), cached=True)[1]

    def publish_offsets(self, offsets: Mapping[Partition, int]) -> None:
        """Only so that standard tools show lag: nothing resumes from these, so a failure does no harm."""
        self._consumer.commit(offsets=_positions(offsets), asynchronous=True)


class RecordReader(_Consumer):
    """Reads outside any group."""

    def __init__(self, kafka: Kafka, *, timeout: float = 10) -> None:
        super().__init__(
            kafka,
            # It never joins the group or commits. Under this name it needs no ACL of its own.
            {"group.id": kafka.group, "enable.partition.eof": True, "fetch.wait.max.ms": 10},
        )
        self._timeout = timeout
        self._ended: set[Partition] = set()

    def first_from(self, offsets: Mapping[Partition, int]) -> dict[Partition, Record]:
        """The record at each offset, which must lie within its log. One at the log's end is left out."""
        found: dict[Partition, Record] = {}
        for runs in self._runs_from(offsets, count=_TAKE_MAX, size=1):
            fresh = {partition: run[0] for partition, run in runs.items() if partition not in found}
            found |= fresh
            self._consumer.incremental_unassign([TopicPartition(*partition) for partition in fresh])
            self._ended |= fresh.keys()
        return found

    def between(
        self, partition: Partition, first: int, end: int, *, count: int, size: int
    ) -> Iterator[list[Record]]:
        """The records from `first` up to, not including, `end`, a chunk at a time."""
        for runs in self._runs_from({partition: first}, count=count, size=size):
            if not (records := runs.get(partition)):
                continue
            if wanted := [record for record in records if record.offset < end]:
                yield wanted
            if records[-1].offset + 1 >= end:
                return

    def _runs_from(self, offsets: Mapping[Partition, int], *, count: int, size: int) -> Iterator[Runs]:
        self._ended = set()
        self._consumer.incremental_unassign(self._consumer.assignment())
        self._consumer.incremental_assign(_positions(offsets))
        deadline = time.monotonic() + self._timeout
        while not self._ended >= offsets.keys():
            if runs := self.read(count=count, size=size, wait=0.1):
                yield runs
                deadline = time.monotonic() + self._timeout
            elif time.monotonic() > deadline:
                raise KafkaUnavailable(self._kafka, f"no answer in {self._timeout:g} s")

    def _reached_end(self, partition: Partition) -> None:
        self._ended.add(partition)


def _positions(offsets: Mapping[Partition, int]) -> list[TopicPartition]:
    return [TopicPartition(*partition, offset) for partition, offset in offsets.items()]
