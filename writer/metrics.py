"""What a writer tells Prometheus, and its log."""

import logging
import time
from collections.abc import Mapping

from prometheus_client import CollectorRegistry, Counter, Gauge

from core.kafka import Partition
from writer.entry import REASONS
from writer.storage.tally import Tally

log = logging.getLogger(__name__)

_WARNINGS_MAX = 200  # Some devices use a new topic for every message.


class Metrics:
    def __init__(self, registry: CollectorRegistry) -> None:
        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"dropless_writer_{name}", meaning, labels, registry=registry)

        def gauge(name: str, meaning: str, *labels: str) -> Gauge:
            return Gauge(f"dropless_writer_{name}", meaning, labels, registry=registry)

        self._messages = counter("messages", "Raw rows written.")
        self._rows = counter("rows", "Typed rows written.")
        self._repeats = counter("repeats", "Messages that held a reading already stored.")
        self._unmapped = counter("unmapped", "Messages that wait for a mapping.")
        self._dead_letters = counter("dead_letters", "Readings and fields set aside.", "reason")
        self._lag_messages = gauge("lag_messages", "Records not yet stored.", "topic", "partition")
        self._lag_seconds = gauge("lag_seconds", "How long they have waited.", "topic", "partition")
        self._progress = gauge(
            "last_progress_timestamp_seconds", "When the writer last stored, or had nothing to."
        )
        self._lagging: set[Partition] = set()
        self._warned: set[str] = set()
        for reason in REASONS:  # From zero, or increase() misses the first.
            self._dead_letters.labels(reason)

    def count(self, tally: Tally) -> None:
        self._messages.inc(tally.messages)
        self._rows.inc(tally.typed_rows)
        self._repeats.inc(tally.repeats)
        self._unmapped.inc(len(tally.unmapped))
        for reason, count in tally.dead_letters.items():
            self._dead_letters.labels(reason).inc(count)
        for entry in tally.unmapped:
            if len(self._warned) >= _WARNINGS_MAX:
                break
            kinds = [f"type {name!r}" for name in entry.outcome.unmapped_types] or [
                f"topic {entry.record.topic[:200]!r}"
            ]
            for kind in set(kinds) - self._warned:
                self._warned.add(kind)
                log.warning(
                    "no mapping reads the %s; it is stored raw. To type it: dropless mapping infer", kind
                )

    def show_lag(self, lags: Mapping[Partition, tuple[int, float]]) -> None:
        """In messages and in seconds, for the partitions that this writer has now."""
        for partition in self._lagging - lags.keys():
            self._lag_messages.remove(*partition)
            self._lag_seconds.remove(*partition)
        for partition, (messages, seconds) in lags.items():
            self._lag_messages.labels(*partition).set(messages)
            self._lag_seconds.labels(*partition).set(seconds)
        self._lagging = set(lags)

    def show_progress(self) -> None:
        self._progress.set(time.time())
