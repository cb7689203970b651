"""One schedule: everything that happens follows from the seed."""

import itertools
from collections import Counter
from random import Random

from tests.simulation.bridging import Bridge, Kafka, Partition
from tests.simulation.field import Broker, Network, OutboxDevice, StockDevice
from tests.simulation.writing import Database, Writer
from writer.entry import REUSED_STREAM

STEPS = 160
DRAIN_TURNS_MAX = 400


class World:
    def __init__(self, seed):
        self.random, self.now = Random(seed), 0.0
        self.new_value = itertools.count(1).__next__
        self.network, self.broker = Network(self.random), Broker()
        self.kafka, self.database = Kafka(), Database()
        self.bridge, self.writers = Bridge(self), [Writer(self), Writer(self)]
        names = ["outbox-1", "outbox-4"][: self.random.randint(1, 2)]
        self.outbox_devices = {name: OutboxDevice(self, name) for name in names}
        self.stock_devices = [
            StockDevice(self, "with-ids", sends_ids=True),
            StockDevice(self, "without-ids", sends_ids=False),
        ]
        self.topics_remade = 0

    def run(self):
        random, network, bridge = self.random, self.network, self.bridge

        def device():
            return random.choice(list(self.outbox_devices.values()))

        work = {
            lambda: device().record(): 6,
            lambda: device().work(): 8,
            lambda: random.choice(self.stock_devices).record(): 6,
            network.deliver: 14,
            bridge.turn: 14,
            lambda: bridge.producer.write(random): 8,
            lambda: random.choice(self.writers).work(): 14,
            self.broker.save: 1,
            self._delete_stored_records: 1,
        }
        faults = [
            *(network.lose, network.repeat, self._crash_broker, bridge.crash, bridge.reconnect),
            *(self._toggle_kafka, self._toggle_spool, self._pass_time, self._remake_topic),
            lambda: bridge.producer.refuse(random),
            lambda: device().crash(),
            lambda: device().disconnect(),
            lambda: device().set_clock(),
            lambda: device().toggle_disk(),
            lambda: random.choice(self.writers).crash(),
            lambda: random.choice(self.writers).take_over(),
            lambda: random.choice(self.writers).lose_commit_reply(),
        ]
        # Each schedule has its own mix, since a rare order of a few faults hides among many of all kinds.
        weights = [*work.values(), *(random.choice([0, 0, 1, 1, 4]) for _ in faults)]
        for step in random.choices([*work, *faults], weights, k=STEPS):
            self.now += 0.1
            step()
        self._heal()
        for each in self.outbox_devices.values():
            each.database.close()
        return self

    def _crash_broker(self):
        self.broker.crash()
        self.bridge.reconnect()
        for device in self.outbox_devices.values():
            device.disconnect()

    def _toggle_kafka(self):
        self.kafka.up = not self.kafka.up

    def _toggle_spool(self):
        self.bridge.spool.has_room = not self.bridge.spool.has_room

    def _pass_time(self):
        self.now += self.random.uniform(0, 10)

    def _stored_to(self, number):
        log = self.database.logs.get(number)
        return log.next_offset if log and log.topic_id == self.kafka.partitions[number].topic_id else 0

    def _delete_stored_records(self):
        for number, partition in enumerate(self.kafka.partitions):
            partition.start = max(partition.start, self._stored_to(number))

    @property
    def _all_stored(self):
        return all(self._stored_to(n) == len(each.records) for n, each in enumerate(self.kafka.partitions))

    def _remake_topic(self):
        """Its offsets begin again. Records that were not yet stored would be lost, whatever dropless did."""
        if self._all_stored:
            self.topics_remade += 1
            self.kafka.partitions = [Partition(f"remade-{self.topics_remade}") for _ in self.kafka.partitions]

    def _heal(self):
        bridge, devices = self.bridge, self.outbox_devices.values()
        self.kafka.up = bridge.spool.has_room = True
        for device in devices:
            if not device.disk_works:
                device.toggle_disk()
        self.drained = False
        for _ in range(DRAIN_TURNS_MAX):
            for device in devices:
                device.work()
            self.network.deliver()
            bridge.turn()
            bridge.producer.write(self.random)
            self.writers[0].work()
            moving = self.network.packets or self.broker.queue or bridge.producer.unwritten
            self.now += 0.1 if moving else 3
            waiting = bridge.relay.unconfirmed_messages or bridge.spool.parcels
            if self._all_stored and not (moving or waiting or any(each.outbox.backlog for each in devices)):
                self.drained = True
                return

    def broken_promises(self):
        """By kind, what the rows get wrong."""
        database = self.database
        copies = Counter((device, value) for device, value, _ in database.rows)
        recorded = {(name, value) for name, each in self.outbox_devices.items() for value in each.recorded}
        per_record = Counter(database.rows)
        excused = any(each.forgot_what_it_sent for each in self.outbox_devices.values())
        found = {
            "outbox reading lost": recorded - copies.keys(),
            "stock reading lost": self.broker.owed - copies.keys(),
            "reading doubled": {
                key for key, count in copies.items() if count > 1 and key[0] != "without-ids"
            },
            "record typed twice": {key for key, count in per_record.items() if count > 1},
            "record stored twice": {key for key, count in Counter(database.message_ids).items() if count > 1},
            "row invented": copies.keys() - recorded - set(self.broker.accepted),
            "dead letter": [
                problem
                for problem in database.dead_letters
                if not (excused and problem.reason == REUSED_STREAM)
            ],
            "gap reported without cause": database.gaps if not self.topics_remade else [],
            "never drained": not self.drained,
        }
        return {kind: cases for kind, cases in found.items() if cases}
