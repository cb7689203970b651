"""Decides, with no I/O, where in a Kafka partition the writer goes on, and what is missing before that."""

from dataclasses import dataclass
from typing import NamedTuple


class Log(NamedTuple):
    """How far one life of a partition is stored."""

    id: int
    topic_id: str | None
    next_offset: int
    last_fingerprint: int | None
    last_appended_ms: int | None


@dataclass(frozen=True)
class Shelf:
    """What Kafka holds of that partition now."""

    topic_id: str | None
    start: int
    end: int
    fingerprint_before_next: (
        int | None
    )  # Of the record that should be the last one stored, if it has one there.
    first_appended_after_last: int  # The offset of the first record that is newer than the last one stored.


@dataclass(frozen=True)
class Resumption:
    offset: int
    new_log: bool = False  # The stored offsets no longer name the same records.
    gap: str | None = None  # Why records from the stored offset on may be missing.


def resume(log: Log | None, shelf: Shelf) -> Resumption:
    if log is None:
        return Resumption(shelf.start, new_log=True)
    if None not in (log.topic_id, shelf.topic_id) and log.topic_id != shelf.topic_id:
        return Resumption(shelf.start, new_log=True, gap="the topic was deleted and made again")
    fingerprints = (log.last_fingerprint, shelf.fingerprint_before_next)
    if log.next_offset > shelf.end or (None not in fingerprints and fingerprints[0] != fingerprints[1]):
        return Resumption(shelf.first_appended_after_last, new_log=True, gap="Kafka lost the end of its log")
    if log.next_offset < shelf.start:
        return Resumption(shelf.start, gap="Kafka deleted records before they were stored")
    return Resumption(log.next_offset)
