"""Turns MQTT messages into Kafka records, and says when Kafka has confirmed them."""

from collections.abc import Sequence
from pathlib import Path

import confluent_kafka

from core.contract import KAFKA_RECORD_BYTES_MAX, MQTT_PACKET_BYTES_MAX
from core.kafka.clients import confluent_settings
from core.kafka.record import CUT_FROM_HEADER, KEY_CHARS_MAX, RECEIVED_AT_HEADER, TOPIC_HEADER
from core.settings.files import disk_problem
from core.settings.pipeline import Kafka
from edge_sensor.protocol import ALARM_CHANNEL, PAYLOAD_BYTES_MAX

Message = tuple[str, bytes]  # An MQTT topic and its payload.
Route = tuple[str, bool]  # A record's key, and whether it is an alarm.

_ROUTES_MAX = 20_000


class Delivery:
    """The progress of messages that were sent together."""

    def __init__(self, messages: Sequence[Message], alarms_topic: str) -> None:
        self.messages, self._alarms_topic = messages, alarms_topic
        self.unanswered = len(messages)
        self.error: str | None = None
        self._refused: set[tuple[Route, bytes]] = set()

    @property
    def confirmed(self) -> bool:
        return self.unanswered == 0 and self.error is None

    def refused(self) -> list[Message]:
        """The messages to send again, once none is unanswered."""
        return [
            (topic, payload)
            for topic, payload in self.messages
            if (_route(topic), payload[:PAYLOAD_BYTES_MAX]) in self._refused
        ]

    def _report(self, error: confluent_kafka.KafkaError | None, record: confluent_kafka.Message) -> None:
        if error is None:
            self.unanswered -= 1
        else:
            route = ((record.key() or b"").decode(), record.topic() == self._alarms_topic)
            self._refuse(error.str(), route, record.value() or b"")

    def _refuse(self, error: str, route: Route, payload: bytes) -> None:
        self.unanswered -= 1
        self.error = error
        self._refused.add((route, payload[:PAYLOAD_BYTES_MAX]))


class Producer:
    """Never blocks and never gives up on an outage, so the caller must bound what it has unanswered."""

    def __init__(self, kafka: Kafka, *, disk: Path | None = None) -> None:
        """While the `disk` that Kafka writes to is nearly full, every message is refused."""
        self._disk, self._free_megabytes_min = disk, kafka.free_megabytes_min
        self.disk_problem: str | None = None
        self._topics = (kafka.telemetry_topic, kafka.alarms_topic)
        self._routes: dict[str, Route] = {}
        self._producer = confluent_kafka.Producer(
            confluent_settings(kafka)
            | {
                "acks": "all",
                "enable.idempotence": kafka.profile != "event-hubs",  # There it can stick after a timeout.
                "request.timeout.ms": 60_000,
                "message.timeout.ms": 0,  # A record that timed out might still have been written.
                "partitioner": "murmur2_random",  # The same partition for a key as Java's and kafka-python's.
                "compression.type": "none",  # Any consumer can read it with no extra library.
                "message.max.bytes": KAFKA_RECORD_BYTES_MAX,
                "queue.buffering.max.messages": 0,
                "linger.ms": 20,  # Every batch costs Kafka three fsyncs.
            }
        )

    def send(self, messages: Sequence[Message], received_at: int) -> Delivery:
        """`received_at` is in microseconds since 1970. The Delivery moves on only inside `poll`."""
        delivery = Delivery(messages, self._topics[1])
        self.disk_problem = disk_problem(self._disk, self._free_megabytes_min)
        if self.disk_problem:  # Kafka halts when it cannot write.
            for topic, payload in messages:
                delivery._refuse(self.disk_problem, _route(topic), payload)
            return delivery
        produce, report, topics = self._producer.produce, delivery._report, self._topics
        known_route = self._routes.get
        arrival = (RECEIVED_AT_HEADER, b"%d" % received_at)
        for topic, payload in messages:
            key, is_alarm = known_route(topic) or self._learn_route(topic)
            headers: list[tuple[str, str | bytes | None]] = [(TOPIC_HEADER, topic), arrival]
            if (
                len(payload) > PAYLOAD_BYTES_MAX
                and len(payload) + len(topic.encode()) > MQTT_PACKET_BYTES_MAX
            ):
                # Only a broker that we do not manage lets this in. It must not block those behind it.
                headers.append((CUT_FROM_HEADER, str(len(payload))))
                payload = payload[:PAYLOAD_BYTES_MAX]
            try:
                produce(topics[is_alarm], payload, key, -1, report, None, 0, headers)
            except (confluent_kafka.KafkaException, BufferError) as error:
                delivery._refuse(str(error), (key, is_alarm), payload)
        return delivery

    def poll(self, timeout: float = 0) -> None:
        """Take Kafka's answers. Raises if the producer is beyond repair, which should end the process."""
        self._producer.poll(timeout)

    def _learn_route(self, topic: str) -> Route:
        route = _route(topic)
        if len(topic) <= KEY_CHARS_MAX and not topic.startswith("outbox/"):  # Those never come again.
            if len(self._routes) >= _ROUTES_MAX:
                self._routes.clear()
            self._routes[topic] = route
        return route


def _route(topic: str) -> Route:
    if topic.startswith(("devices/", "outbox/")):
        levels = topic.split("/", 3)
        return levels[1][:KEY_CHARS_MAX], len(levels) > 2 and levels[2] == ALARM_CHANNEL
    return topic[:KEY_CHARS_MAX], False
