"""The signals as Prometheus metrics. What could not be measured is absent, not zero."""

import math
from collections.abc import Callable, Iterator, Mapping

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from core.settings.watching import Monitor
from monitoring.signals import Signals

SOURCES = ("postgres", "kafka", "bridge")


class SignalsCollector(Collector):
    def __init__(self, latest: Callable[[], Signals | None], limits: Monitor) -> None:
        self._latest = latest
        self._limits = limits.model_dump(include={"rows_per_minute_min", "lag_seconds_max", "disk_days_min"})

    def collect(self) -> Iterator[GaugeMetricFamily]:
        yield _labelled("limit", "The settings that the alert rules use.", "setting", self._limits)
        if (signals := self._latest()) is None:
            return
        yield _gauge("measured_timestamp_seconds", "When it last measured.", signals.measured_at.timestamp())
        reachable = {source: source not in signals.unreachable for source in SOURCES}
        yield _labelled("reachable", "Whether it got an answer.", "server", reachable)
        if flow := signals.flow:
            yield _gauge("rows_per_minute", "Typed rows stored.", flow.rows_per_minute)
            yield _gauge("messages_per_minute", "Raw messages stored.", flow.messages_per_minute)
            yield _gauge("dead_letters_per_minute", "Dead letters stored.", flow.dead_letters_per_minute)
            yield _gauge("gaps", "Times that records were gone from Kafka before being stored.", flow.gaps)
        if lag := signals.lag:
            labels = ["topic", "partition"]
            messages = _family("lag_messages", "Records in Kafka that are not stored yet.", labels)
            seconds = _family("lag_seconds", "The age of the oldest of them.", labels)
            for each in lag.partitions:
                messages.add_metric([each.topic, str(each.partition)], each.messages)
                if each.seconds is not None:
                    seconds.add_metric([each.topic, str(each.partition)], each.seconds)
            yield from (messages, seconds)
        if fleet := signals.fleet:
            states = {"live": fleet.live, "silent": fleet.silent, "never_heard": fleet.never_heard}
            yield _labelled("devices", "Devices that are not revoked.", "state", states)
            yield _gauge("longest_silence_seconds", "Of any device heard.", fleet.longest_silence_seconds)
            yield _gauge("backlog_readings", "Readings waiting in outboxes.", fleet.backlog_readings)
            yield _gauge("backlog_devices", "Devices that have some.", fleet.devices_with_backlog)
        if audit := signals.audit:
            verdicts = {str(verdict): count for verdict, count in audit.devices.items()}
            yield _labelled("audit_devices", "Devices by the audit's verdict.", "verdict", verdicts)
            readings = {name: getattr(audit, name) for name in ("stored", "missing", "pending", "discarded")}
            yield _labelled("audit_readings", "Readings that outboxes recorded.", "state", readings)
        if disk := signals.disk:
            days = math.inf if disk.days_until_full is None else disk.days_until_full
            yield _gauge("disk_free_bytes", "Free space on the stack's disk.", disk.free_bytes)
            yield _gauge("disk_size_bytes", "The size of the stack's disk.", disk.size_bytes)
            yield _gauge("disk_days_until_full", "At the last day's rate. +Inf if it is not filling.", days)


def _family(name: str, meaning: str, labels: list[str]) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"dropless_monitor_{name}", meaning, labels=labels)


def _gauge(name: str, meaning: str, value: float) -> GaugeMetricFamily:
    family = _family(name, meaning, [])
    family.add_metric([], value)
    return family


def _labelled(name: str, meaning: str, label: str, values: Mapping[str, float]) -> GaugeMetricFamily:
    family = _family(name, meaning, [label])
    for label_value, value in values.items():
        family.add_metric([label_value], value)
    return family
