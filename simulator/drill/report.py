"""What a drill found."""

from bisect import bisect_left
from collections.abc import Sequence
from statistics import median

from msgspec import Struct

from monitoring.audit import Audit
from simulator.drill.comparing import Comparison, Flaw

RECOVERY_SECONDS_MARK = 10


class Struck(Struct):
    fault: str
    recovery_seconds: float | None
    """None if readings never flowed again."""


class Round(Struct):
    """Faults that overlapped. Times are seconds from the start of the drill."""

    began: float
    recovered: float
    faults: list[Struck]


class FaultRow(Struct):
    fault: str
    count: int
    recovery_median_seconds: float | None
    recovery_worst_seconds: float | None
    lost: int
    doubled: int


class Report(Struct, kw_only=True):
    ok: bool
    seed: int
    seconds: float
    total: FaultRow
    slow_recoveries: int
    recorded: int
    maybe_recorded: int
    maybe_stored: int
    refused: int
    rows: int
    wrong: int
    audit: str
    tracebacks: dict[str, int]
    """By log file."""
    problems: list[str]
    faults: list[FaultRow]
    rounds: list[Round]


def fault_rows(rounds: Sequence[Round], flaws: Sequence[Flaw], started_at: float) -> list[FaultRow]:
    """A flaw counts against each fault of the first round to recover after its reading was recorded."""
    ends = [each.recovered for each in rounds[:-1]]
    blamed: dict[str, list[Flaw]] = {}
    for flaw in flaws if rounds else ():
        for struck in rounds[bisect_left(ends, flaw.recorded_at - started_at)].faults:
            blamed.setdefault(struck.fault, []).append(flaw)
    every = [struck for each in rounds for struck in each.faults]
    return [
        fault_row(name, [struck for struck in every if struck.fault == name], blamed.get(name, []))
        for name in sorted({struck.fault for struck in every})
    ]


def fault_row(name: str, struck: Sequence[Struck], flaws: Sequence[Flaw]) -> FaultRow:
    times = [each.recovery_seconds for each in struck if each.recovery_seconds is not None]
    return FaultRow(
        name,
        len(struck),
        round(median(times), 1) if times else None,
        max(times) if times and len(times) == len(struck) else None,
        sum(flaw.lost for flaw in flaws),
        sum(flaw.doubled for flaw in flaws),
    )


def recovery_text(seconds: float | None) -> str:
    return "never" if seconds is None else f"{seconds:.1f} s"


def audit_disagreement(audit: Audit, found: Comparison) -> str | None:
    expected, totals = found.recorded + found.maybe_stored, audit.totals
    if audit.ok and audit.verdict == "complete" and totals.recorded == totals.stored == expected:
        return None
    return (
        f"the deep audit says {audit.verdict}: {totals.recorded:,} recorded, {totals.stored:,} stored, "
        f"{totals.doubled:,} doubled and {len(audit.gaps)} gaps, where {expected:,} were recorded"
    )
