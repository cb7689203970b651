"""The simulated devices, their network and the broker. The outbox and its Sender are the real ones."""

import json
from contextlib import suppress
from dataclasses import dataclass
from unittest import mock

from edge_sensor import outbox as outbox_module
from edge_sensor import readings
from edge_sensor.database import open_database
from edge_sensor.errors import SensorError
from edge_sensor.outbox import Outbox
from edge_sensor.sending import Sender

EPOCH_US = 1_800_000_000_000_000
PACKET_IDS = 7  # So few that they come round again, as 65,535 do in a long backlog.


class Clock:
    boot = "simulated"

    def __init__(self, world):
        self.world, self.error_us = world, 0

    def since_boot(self):
        return int(self.world.now * 1e6)

    def booted_at(self):
        return EPOCH_US + self.error_us

    def synchronised(self):
        return False


class SeededOutbox(Outbox):
    """Its database outlives it, as a file would, and its streams are named from the seed."""

    def __init__(self, database, device, clock, random):
        self._random = random
        with mock.patch.object(outbox_module, "open_database", lambda *_, **__: database):
            super().__init__(None, device, clock)

    def _new_stream(self, channel):
        stream = super()._new_stream(channel)
        stream.name = self._random.randbytes(8).hex()
        return stream


class OutboxDevice:
    def __init__(self, world, name):
        self.world, self.name = world, name
        self.clock = Clock(world)
        self.database = open_database(None, name, durable=False)
        self.recorded, self.disk_works = [], True
        self.forgot_what_it_sent = False
        self._start()

    def crash(self):
        # A failing disk could not note it. If the clock is then set, a resend differs in its time.
        self.forgot_what_it_sent |= bool(self.outbox._unmarked)
        self._start()

    def _start(self):
        self.outbox = SeededOutbox(self.database, self.name, self.clock, self.world.random)
        self.sender = Sender(self.outbox, self.world.random, report_interval=20)
        self.online = False

    def record(self):
        random = self.world.random
        values = [self.world.new_value() for _ in range(random.randint(1, 4))]
        channel = random.choice(["telemetry", "telemetry", "alarms"])
        batch = [readings.encode(("level", value), channel, self.clock.since_boot()) for value in values]
        with suppress(SensorError):
            self.outbox.add(batch, sending_now=self.sender.sends_at_once)
            self.sender.recorded(self.world.now)
            self.recorded += values

    def work(self):
        now = self.world.now
        if not self.online:
            self.online = True
            self.sender.connected(now)
        self.sender.expire(now)
        with suppress(SensorError):  # As the Courier does, when a report cannot be written.
            while message := self.sender.next_message(now):
                self.world.network.send(self._arrive, message)

    def _arrive(self, message):
        self.world.broker.publish((f"outbox/{self.name}/{message.name}", message.payload))
        self.world.network.send(self.hear_puback, message.name)

    def hear_puback(self, name):
        """The client has no handler for it."""

    def hear_receipt(self, text):
        if self.online:
            self.sender.receipts([text], self.world.now)

    def disconnect(self):
        if self.online:
            self.online = False
            self.sender.disconnected(self.world.now)

    def toggle_disk(self):
        self.disk_works = not self.disk_works
        self.database.execute(f"PRAGMA query_only = {not self.disk_works}")

    def set_clock(self):
        self.clock.error_us = self.world.random.choice([0, -3600, 300]) * 10**6


class StockDevice:
    """No outbox. The promise begins when the broker has its message."""

    def __init__(self, world, name, *, sends_ids):
        self.world, self.name, self.sends_ids = world, name, sends_ids

    def record(self):
        value = self.world.new_value()
        reading = {"type": "level", "value": value} | ({"id": str(value)} if self.sends_ids else {})
        message = (f"devices/{self.name}/telemetry", json.dumps(reading).encode())
        self.world.network.send(self.world.broker.publish, message, (self.name, value))


class Network:
    """Delivers in any order. Until it is healed, it also loses and repeats."""

    def __init__(self, random):
        self.random, self.packets = random, []

    def send(self, receiver, *arguments):
        self.packets.append((receiver, arguments))

    def deliver(self):
        for _ in range(min(len(self.packets), 4)):
            receiver, arguments = self.packets.pop(self.random.randrange(len(self.packets)))
            receiver(*arguments)

    def lose(self):
        if self.packets:
            self.packets.pop(self.random.randrange(len(self.packets)))

    def repeat(self):
        if self.packets:
            self.packets.append(self.random.choice(self.packets))


@dataclass(eq=False, frozen=True)
class Queued:
    packet_id: int
    message: tuple
    stock_reading: tuple | None


class Broker:
    """Like Mosquitto, it acknowledges at once, and after a crash it has only its last snapshot."""

    def __init__(self):
        self.queue, self.snapshot = [], []
        self.sent = self.published = 0
        self.accepted = []
        self.acknowledged = set()
        """The stock readings that the bridge has answered for."""
        self.forgotten = set()

    def publish(self, message, stock_reading=None):
        self.published += 1
        self.queue.append(Queued(self.published % PACKET_IDS + 1, message, stock_reading))
        self.accepted += [stock_reading] if stock_reading else []

    def read(self, count):
        taken = self.queue[self.sent : self.sent + count]
        self.sent += len(taken)
        return [each.message for each in taken], [each.packet_id for each in taken]

    def acknowledge(self, packet_id):
        for place, queued in enumerate(self.queue[: self.sent]):
            if queued.packet_id == packet_id:
                self.acknowledged.add(self.queue.pop(place).stock_reading)
                self.sent -= 1
                return

    def save(self):
        self.snapshot = list(self.queue)

    def crash(self):
        self.forgotten |= {each.stock_reading for each in self.queue if each not in self.snapshot}
        self.queue, self.published = list(self.snapshot), 0

    @property
    def owed(self):
        """Only a crash of the broker, before the bridge has answered, excuses a stock reading."""
        return set(self.accepted) - (self.forgotten - self.acknowledged)
