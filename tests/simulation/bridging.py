"""The real Relay, between a simulated broker, spool and Kafka."""

import zlib
from dataclasses import dataclass, field, replace

from bridge.relay import Relay
from core.kafka import Record
from tests.simulation.field import EPOCH_US

PARTITIONS = 2


@dataclass
class Partition:
    topic_id: str
    records: list = field(default_factory=list)
    start: int = 0


class Kafka:
    def __init__(self):
        self.partitions = [Partition("first") for _ in range(PARTITIONS)]
        self.appended = 0
        self.up = True

    def append(self, message, received_at):
        topic, payload = message
        records = self.partitions[zlib.crc32(topic.split("/")[1].encode()) % PARTITIONS].records
        self.appended += 1
        records.append(Record(len(records), topic, payload, received_at, self.appended))


class Delivery:
    def __init__(self, count):
        self.unanswered, self.failed = count, []

    @property
    def confirmed(self):
        return not self.unanswered and not self.failed

    def refused(self):
        return self.failed


class Producer:
    """What it holds dies with the bridge, whether or not Kafka has written it."""

    def __init__(self, kafka):
        self.kafka, self.unwritten, self.unanswered = kafka, [], []

    def send(self, messages, received_at):
        delivery = Delivery(len(messages))
        self.unwritten += [(delivery, message, received_at) for message in messages]
        return delivery

    def write(self, random):
        for _ in range(min(len(self.unwritten), random.randint(1, 6)) if self.kafka.up else 0):
            delivery, message, received_at = self.unwritten.pop(random.randrange(len(self.unwritten)))
            self.kafka.append(message, received_at)
            self.unanswered.append(delivery)

    def answer(self):
        while self.unanswered and self.kafka.up:
            self.unanswered.pop().unanswered -= 1

    def refuse(self, random):
        """An error does not say that the record was not written."""
        if self.unwritten:
            delivery, message, received_at = self.unwritten.pop(random.randrange(len(self.unwritten)))
            if random.random() < 0.5:
                self.kafka.append(message, received_at)
            delivery.unanswered -= 1
            delivery.failed.append(message)


class Spool:
    def __init__(self):
        self.parcels, self.last_key, self.has_room = {}, 0, True

    def put(self, parcels):
        keys = range(self.last_key + 1, self.last_key + 1 + len(parcels) * self.has_room)
        for key, parcel in zip(keys, parcels, strict=False):
            self.parcels[key], self.last_key = replace(parcel, spool_key=key), key
        return keys

    def first_after(self, key, *, held_back=False):
        later = (each for other, each in self.parcels.items() if other > key and each.held_back == held_back)
        return next(map(replace, later), None)

    def delete(self, parcels):
        for parcel in parcels:
            self.parcels.pop(parcel.spool_key, None)


class Bridge:
    """The loop of bridge.service, one turn at a time."""

    def __init__(self, world):
        self.world, self.spool = world, Spool()
        self.rate = world.random.choice([1e6, 1e6, 100])  # At the last, devices count as flooding.
        self.crash()

    def crash(self):
        self.producer = Producer(self.world.kafka)
        self.relay = Relay(self.producer, self.spool, spool_after=1, device_bytes_per_second=self.rate)
        self.reconnect()

    def reconnect(self):
        self.relay.forget_connection()
        self.world.broker.sent = 0
        self.pubacks = []

    def turn(self):
        world, relay = self.world, self.relay
        for packet_id in self.pubacks:  # The last turn's have now crossed the link.
            world.broker.acknowledge(packet_id)
        if relay.wants_more(world.now):
            messages, packet_ids = world.broker.read(world.random.randint(1, 5))
            if messages:
                relay.admit(messages, packet_ids, EPOCH_US + int(world.now * 1e6), world.now)
        self.producer.answer()
        for topic, text in relay.advance(world.now):
            world.network.send(world.outbox_devices[topic.split("/")[1]].hear_receipt, text.decode())
        self.pubacks = relay.take_acknowledgements()
