"""A Kafka record on its way into the database."""

from collections.abc import Collection, Sequence

from msgspec import Struct
from msgspec.structs import replace

from core.contract import OutboxTopic
from core.kafka import Record
from writer.mapping import outcome as fates
from writer.mapping.outcome import Outcome, Problem, Row
from writer.reports import Report

IDS_PER_LOG = 10**12  # A message's id is its log's id times this, plus its Kafka offset.

# Dead letters that no mapping causes.
BAD_OUTBOX_MESSAGE = "bad_outbox_message"
TOO_LARGE = "too_large"
REUSED_STREAM = "reused_stream"
REUSED_ID = "reused_id"
TOO_MANY_SERIES = "too_many_series"
TOO_MANY_STREAMS = "too_many_streams"
TOO_MANY_HOLES = "too_many_holes"
REFUSED_ROW = "refused_row"
REASONS = (
    *fates.REASONS,
    BAD_OUTBOX_MESSAGE,
    TOO_LARGE,
    REUSED_STREAM,
    REUSED_ID,
    TOO_MANY_SERIES,
    TOO_MANY_STREAMS,
    TOO_MANY_HOLES,
    REFUSED_ROW,
)


class Entry(Struct, gc=False):
    """Never changed once made, so that a batch can be tried again."""

    id: int
    record: Record
    device: str | None
    outcome: Outcome
    outbox: OutboxTopic | None = None  # Set only where the lines agree with the topic.
    reports: Sequence[Report] = ()
    repeated_lines: Sequence[int] | None = None

    def keeping(self, rows: Sequence[Row], problems: Sequence[Problem], *, repeat: bool = False) -> "Entry":
        """This entry with other rows and dead letters, and the fates that follow from them."""
        bits = self.outcome.fates & ~(fates.TYPED | fates.DEAD_LETTER)
        bits |= fates.TYPED * bool(rows) | fates.DEAD_LETTER * bool(problems) | fates.REPEAT * repeat
        return replace(self, outcome=replace(self.outcome, fates=bits, rows=rows, problems=problems))

    def without_lines(self, repeated: Collection[int], problems: Sequence[Problem] = ()) -> "Entry":
        """This outbox message, less the lines whose numbers were already stored."""
        entry = replace(self, repeated_lines=sorted(repeated))
        if self.outbox and len(repeated) > self.outbox.last - self.outbox.first:
            entry.outcome = Outcome(fates.REPEAT)
        return entry.keeping(
            [row for row in entry.outcome.rows if row.line not in repeated],
            [*(problem for problem in entry.outcome.problems if problem.line not in repeated), *problems],
            repeat=True,
        )

    def refused(self, reason: str, detail: str) -> "Entry":
        return replace(self, outcome=refusal(reason, detail))

    def unnumbered(self, reason: str, detail: str) -> "Entry":
        """Refused before its numbers count as stored, so that a redrive can still claim them."""
        return replace(self, outcome=refusal(reason, detail), outbox=None, reports=())


def refusal(reason: str, detail: str) -> Outcome:
    return Outcome(fates.DEAD_LETTER, problems=[Problem(None, reason, detail)])
