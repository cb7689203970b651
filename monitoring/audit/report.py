"""What an audit finds, and how counts become verdicts."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from typing import Literal, get_args

from msgspec import Struct

Verdict = Literal["lost", "pending", "complete", "unverifiable"]  # The worst first.
VERDICTS: tuple[Verdict, ...] = get_args(Verdict)


class Numbers(Struct):
    """A run of readings that the outbox has let go of and the database lacks."""

    channel: str
    stream: str
    first: int
    last: int
    discarded: bool


class Counts(Struct):
    """Of readings from outboxes: recorded = stored + missing + pending + discarded."""

    recorded: int = 0
    stored: int = 0
    missing: int = 0  # A deep audit adds the missing rows of devices with no outbox.
    pending: int = 0
    discarded: int = 0
    expired: int = 0  # Of the stored ones, those whose raw messages retention has since deleted.
    doubled: int | None = None  # Only a deep audit counts these two.
    orphaned: int | None = None  # Typed rows whose raw message is gone.


class DeviceAudit(Counts, kw_only=True):
    device: str | None  # None gathers the messages that name no device.
    verdict: Verdict = "unverifiable"
    as_of: datetime | None = None  # When its newest report arrived.
    missing_numbers: Sequence[Numbers] = ()
    damaged_messages: Sequence[int] = ()  # Ids of messages whose typed rows are not those that were written.


class Totals(Counts, kw_only=True):
    devices: dict[Verdict, int]


class Gap(Struct):
    """Records that Kafka no longer had when the writers came for them."""

    kafka_topic: str
    kafka_partition: int
    first_offset: int
    last_offset: int | None
    reason: str
    found_at: datetime


class Audit(Struct):
    ok: bool  # Nothing is lost or doubled, and no gap is recorded.
    verdict: Verdict
    deep: bool
    caught_up: bool | None  # Whether the writers had stored all that Kafka held. None if it did not answer.
    totals: Totals
    gaps: list[Gap]
    devices: list[DeviceAudit]


def judge(device: DeviceAudit, *, has_outbox: bool) -> Verdict:
    if device.missing or device.discarded or device.orphaned:
        return "lost"
    if device.pending or (has_outbox and device.as_of is None):
        return "pending"
    return "complete" if has_outbox else "unverifiable"


def summarize(devices: list[DeviceAudit], gaps: list[Gap], *, deep: bool, caught_up: bool | None) -> Audit:
    verdicts = Counter(device.verdict for device in devices)
    totals = Totals(devices={verdict: verdicts[verdict] for verdict in VERDICTS})
    for name in Counts.__struct_fields__:
        if deep or getattr(totals, name) is not None:
            setattr(totals, name, sum(getattr(device, name) for device in devices))
    worst = min(verdicts, key=VERDICTS.index, default=VERDICTS[-1])
    verdict: Verdict = "lost" if gaps else worst
    return Audit(verdict != "lost" and not totals.doubled, verdict, deep, caught_up, totals, gaps, devices)
