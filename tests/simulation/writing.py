"""The writer's real deriving, repeat removal and resuming, on a store in memory."""

from core.contract import outbox_lines
from tests.simulation.bridging import PARTITIONS
from writer.deriving import derive_batches
from writer.entry import IDS_PER_LOG
from writer.mapping.deriver import Deriver
from writer.repeats import id_keys, mark_repeated_ids, mark_repeated_lines, spans_by_stream
from writer.resuming import Log, Shelf, resume
from writer.storage.logs import Fenced
from writer.storage.values import DAY_US

DERIVER = Deriver([], past_us=DAY_US, future_us=DAY_US, managed_broker=True)


class Database:
    """It keeps what PostgreSQL does. Its fence stands in for the SQL that test_fence.py tries."""

    def __init__(self):
        self.logs, self.logs_begun = {}, 0
        self.lines, self.owners = {}, {}
        self.message_ids, self.rows, self.dead_letters, self.gaps = [], [], [], []

    def take_over(self, number, partition):
        log, records = self.logs.get(number), partition.records
        checkable = log and partition.start < log.next_offset <= len(records)
        newer = (each.offset for each in records if each.appended_ms > ((log and log.last_appended_ms) or 0))
        shelf = Shelf(
            partition.topic_id,
            partition.start,
            len(records),
            records[log.next_offset - 1].fingerprint() if checkable else None,
            next(newer, len(records)),
        )
        resumption = resume(log, shelf)
        self.gaps += [resumption.gap] if resumption.gap else []
        if resumption.new_log:
            self.logs_begun += 1
            log = Log(self.logs_begun, partition.topic_id, resumption.offset, None, None)
        self.logs[number] = log._replace(next_offset=resumption.offset)
        return self.logs[number]

    def check_fence(self, number, expected):
        if (self.logs[number].id, self.logs[number].next_offset) != (expected.id, expected.next_offset):
            raise Fenced

    def write(self, number, expected, entries):
        self.check_fence(number, expected)
        spans = spans_by_stream(entries)
        entries = mark_repeated_lines(entries, spans, self._stored_lines(spans))
        claims = mark_repeated_ids(entries, id_keys(entries), self.owners, {}, 30 * DAY_US)
        self.owners |= claims.owners
        for entry in claims.entries:
            self.message_ids.append(entry.id)
            self.rows += [(row.device, row.values[0], entry.id) for row in entry.outcome.rows]
            self.dead_letters += entry.outcome.problems
            if outbox := entry.outbox:
                lines = self.lines.setdefault((outbox.device, outbox.channel, outbox.stream), {})
                for line_number, line in enumerate(outbox_lines(entry.record.payload), outbox.first):
                    lines.setdefault(line_number, line)
        last = entries[-1].record
        self.logs[number] = Log(
            expected.id, expected.topic_id, last.offset + 1, last.fingerprint(), last.appended_ms
        )
        return self.logs[number]

    def _stored_lines(self, spans):
        """As the SQL does, it returns only the numbers asked for, and only the streams that have some."""
        found = {}
        for key, claimed in spans.items():
            for number, line in self.lines.get(key, {}).items():
                if any(first <= number <= last for first, last in claimed):
                    found.setdefault(key, {})[number] = line
        return found


class Writer:
    """Nothing tells it that it has lost a partition, as nothing tells a frozen one."""

    def __init__(self, world):
        self.world = world
        self.crash()

    def crash(self):
        self.places, self.batch = {}, None

    def take_over(self, number=None):
        number = self.world.random.randrange(PARTITIONS) if number is None else number
        self.places[number] = self.world.database.take_over(number, self.world.kafka.partitions[number])
        self.batch = None

    def read(self):
        number = self.world.random.randrange(PARTITIONS)
        place, partition = self.places.get(number), self.world.kafka.partitions[number]
        if place is None or place.topic_id != partition.topic_id or place.next_offset < partition.start:
            self.take_over(number)
            place = self.places[number]
        records = partition.records[place.next_offset :][: self.world.random.randint(1, 8)]
        arrivals = [
            (place.id * IDS_PER_LOG + each.offset, each, each.topic.split("/")[1]) for each in records
        ]
        self.batch = next(((number, entries) for entries in derive_batches(DERIVER, arrivals)), None)

    def commit(self):
        (number, entries), self.batch = self.batch, None
        try:
            self.places[number] = self.world.database.write(number, self.places[number], entries)
        except Fenced:
            self.crash()

    def work(self):
        if self.batch:
            self.commit()
        else:
            self.read()

    def lose_commit_reply(self):
        if self.batch:
            self.commit()
        self.crash()
