"""What the signals mean for the stack's health. A new, empty or quiet stack has no problem."""

from collections.abc import Container, Iterator

import msgspec

from core.settings.watching import Monitor
from monitoring.signals import Signals

FREE_BYTES_MIN = 256 * 2**20


def judged(signals: Signals, limits: Monitor, known_down: Container[str] = ()) -> Signals:
    """With its problems and warnings. The caller reports the servers that it knows are down."""
    problems, warnings = _problems(signals, limits, known_down), _warnings(signals, limits)
    return msgspec.structs.replace(signals, problems=list(problems), warnings=list(warnings))


def _problems(signals: Signals, limits: Monitor, known_down: Container[str]) -> Iterator[str]:
    for server, reason in signals.unreachable.items():
        if server not in known_down:
            yield f"{server} does not answer: {reason}"
    if (lag := signals.lag) and lag.seconds > limits.lag_seconds_max:
        yield f"the writers are {lag.seconds:,.0f} s behind Kafka; see: dropless logs writer"
    if (audit := signals.audit) and audit.missing:
        yield f"readings lost: {audit.missing:,}; see: dropless audit"
    if (flow := signals.flow) and flow.gaps_last_day:
        yield "records were gone from Kafka before they were stored; see: dropless audit"
    if (disk := signals.disk) and disk.free_bytes < FREE_BYTES_MIN:
        yield f"the disk has {disk.free_bytes / 1e6:,.0f} MB left; free some space"


def _warnings(signals: Signals, limits: Monitor) -> Iterator[str]:
    yield from signals.risks
    if broker := signals.broker:
        if broker.broker_dropped:
            yield (
                f"the broker reports dropped messages: {broker.broker_dropped:,}; "
                "outboxes send theirs again, other devices do not"
            )
        if broker.sessions_lost:
            yield "the broker lost the bridge's session and its queue; see: dropless logs bridge"
        if broker.spooled_messages:
            yield f"messages waiting for Kafka on the bridge's disk: {broker.spooled_messages:,}"
    if flow := signals.flow:
        if count := flow.dead_letters_last_hour:
            yield f"dead letters in the last hour: {count:,}; see: dropless dead-letters list"
        if flow.gaps > flow.gaps_last_day:
            yield "a gap older than a day is on record; see: dropless audit"
    if (audit := signals.audit) and audit.discarded:
        yield f"readings discarded by full outboxes: {audit.discarded:,}; see: dropless audit"
    if (fleet := signals.fleet) and fleet.silent:
        yield (
            f"devices silent for over {limits.silent_after_minutes:g} min: {fleet.silent:,}; "
            "see: dropless device list"
        )
    days = signals.disk.days_until_full if signals.disk else None
    if days is not None and days < limits.disk_days_min:
        yield f"at this rate the disk is full in {days:.1f} days"
