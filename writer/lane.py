"""A thread and a connection that store one batch at a time, in the order given."""

from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from core.postgres import Connection
from core.settings import Settings
from writer.deriving import derive_batches
from writer.entry import Entry
from writer.metrics import Metrics
from writer.storage.layout import Layout
from writer.storage.refusals import around_refusals
from writer.storage.rules import Rules, RulesChanged, load_rules
from writer.storage.store import Store
from writer.storage.tally import Tally


class Lane:
    def __init__(self, settings: Settings, connection: Connection, metrics: Metrics) -> None:
        self._settings, self._metrics = settings, metrics
        self.store = Store(connection, settings)
        self.rules = load_rules(connection, settings)  # The newest that this lane has met.
        self._thread = ThreadPoolExecutor(1)
        self._storing: Future[None] | None = None

    def submit(self, entries: Sequence[Entry], rules: Rules, layout: Layout) -> None:
        self.wait()
        self._storing = self._thread.submit(self._write, entries, rules, layout)

    def wait(self) -> None:
        """Raises if the last batch failed, now and ever after, so that nothing later is stored."""
        if self._storing:
            self._storing.result()

    def raise_if_failed(self) -> None:
        if self._storing and self._storing.done():
            self.wait()

    def settle(self) -> None:
        """Wait for the last batch, however it ends."""
        if self._storing:
            self._storing.exception()

    def close(self) -> None:
        self._thread.shutdown()

    def _write(self, entries: Sequence[Entry], rules: Rules, layout: Layout | None = None) -> None:
        whole = entries

        def write(part: Sequence[Entry]) -> Tally:
            return self.store.write(part, rules, layout if part is whole else None)

        try:
            for tally in around_refusals(write, entries):
                self._metrics.count(tally)
                entries = entries[tally.messages :]
        except RulesChanged:
            if rules is self.rules:
                self.rules = load_rules(self.store.connection, self._settings)
            rules = self.rules
            arrivals = [
                (e.id, e.record, rules.senders.of(e.record.topic, e.record.received_at)) for e in entries
            ]
            for batch in derive_batches(rules.deriver, arrivals):
                self._write(batch, rules)
        self._metrics.show_progress()
