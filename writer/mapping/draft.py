"""An outcome while it is being worked out."""

from writer.mapping.limits import DETAIL_CHARS_MAX
from writer.mapping.outcome import DEAD_LETTER, Outcome, Problem, Row
from writer.mapping.texts import storable


class Refusal(Exception):
    """The payload's fault: it becomes a dead letter."""

    def __init__(self, reason: str, detail: str, field: str | None = None) -> None:
        self.reason, self.detail, self.field = reason, detail, field


class Overflow(Exception):
    """The message asks for too many rows, so it gets none."""

    def __init__(self, detail: str, mapping: str | None) -> None:
        self.detail, self.mapping = detail, mapping


class Draft(Outcome, gc=False):
    rows: list[Row]
    problems: list[Problem]
    unmapped_types: list[str]
    unread: list[tuple[str, str]]
    device: str
    received_at: int
    earliest: int  # A device's time is believed from here
    latest: int  # to here.
    rows_tried: int = 0
    inherited_chars: int = 0

    def refuse(self, line: int | None, refusal: Refusal, mapping: str | None = None) -> None:
        field = refusal.field and storable(refusal.field[:DETAIL_CHARS_MAX])
        detail = storable(refusal.detail[:DETAIL_CHARS_MAX])
        self.fates |= DEAD_LETTER
        # The rows of one reading often share a fault, which one dead letter tells.
        for earlier in reversed(self.problems):
            if earlier.line != line:
                break
            if (earlier.reason, earlier.field) == (refusal.reason, field):
                return
        self.problems.append(Problem(line, refusal.reason, detail, field, mapping))

    def count_row(self, limit: int, mapping: str) -> None:
        self.rows_tried += 1
        if self.rows_tried > limit:
            raise Overflow(f"more than {limit} rows from one message", mapping)

    def refused(self, line: int) -> bool:
        return bool(self.problems) and self.problems[-1].line == line
