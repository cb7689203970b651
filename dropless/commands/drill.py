"""`dropless drill`."""

import os
import secrets
import sys
from pathlib import Path

import click

from dropless.options import folder_option, json_option
from dropless.printing import note, print_json, print_table, shown
from simulator.drill.faults import FAULTS
from simulator.drill.report import RECOVERY_SECONDS_MARK, FaultRow, Report, recovery_text
from simulator.drill.running import run_drill

READINGS_PER_FAULT = 2_000


@click.command()
@click.option("--seed", type=click.IntRange(min=0), help="Decides the faults.  [default: a new one]")
@click.option(
    "--faults",
    type=click.IntRange(1, 100_000),
    help="How many faults.  [default: as many as there are kinds]",
)
@click.option(
    "--readings",
    type=click.IntRange(1, 100_000_000),
    help=f"Record at least this many.  [default: {READINGS_PER_FAULT} for each fault]",
)
@click.option("--only", multiple=True, metavar="WORDS", help="Only the faults with this in their name.")
@click.option(
    "--logs", type=click.Path(file_okay=False, path_type=Path), help="Keep every log in this folder."
)
@json_option
@folder_option
def drill(
    seed: int | None,
    faults: int | None,
    readings: int | None,
    only: tuple[str, ...],
    logs: Path | None,
    as_json: bool,
) -> None:
    """Inject faults into a throwaway stack under a fleet, and check every row.

    Your own stack is not touched. Exits 1 if a reading is lost, doubled or changed, if readings
    stop flowing for good, or if the deep audit disagrees.
    """
    for words in only:
        if not any(words.lower() in fault.name for fault in FAULTS):
            names = ", ".join(fault.name for fault in FAULTS)
            raise click.BadParameter(
                f"no fault has {words!r} in its name; they are: {names}", param_hint="--only"
            )
    chosen = [fault for fault in FAULTS if not only or any(words.lower() in fault.name for words in only)]
    seed = secrets.randbelow(1_000_000) if seed is None else seed
    count = faults or len(chosen)
    # They describe the user's own servers, which a drill must never reach.
    for variable in [name for name in os.environ if name.startswith("DROPLESS_")]:
        del os.environ[variable]
    note(f"Starting a throwaway stack for {count:,} faults, with seed {seed}.")
    report = run_drill(
        seed, count, readings or count * READINGS_PER_FAULT, note, faults=chosen, keep_logs=logs
    )
    if as_json:
        print_json(report)
    else:
        _print_report(report)
    sys.exit(0 if report.ok else 1)


def _print_report(report: Report) -> None:
    print_table([_row(row) for row in (*report.faults, report.total)])
    lines = [
        f"Recorded {report.recorded:,} readings in {report.seconds:,.0f} s.",
        f"Refused on a full disk: {report.refused:,}. Interrupted by a kill: {report.maybe_recorded:,}, "
        f"of which {report.maybe_stored:,} had been committed.",
        f"Rows: {report.rows:,}. Lost: {report.total.lost:,}. Doubled: {report.total.doubled:,}. "
        f"Wrong: {report.wrong:,}. Deep audit: {report.audit}.",
        f"Recoveries over {RECOVERY_SECONDS_MARK} s: {report.slow_recoveries:,} of {report.total.count:,}.",
        *(f"Tracebacks in the log of {name}: {count:,}." for name, count in report.tracebacks.items()),
        *(f"Problem: {problem}." for problem in report.problems),
        "PASSED" if report.ok else f"FAILED. Run it again with: --seed {report.seed} --logs FOLDER",
    ]
    print("", *map(shown, lines), sep="\n")


def _row(row: FaultRow) -> dict[str, object]:
    return {
        "fault": row.fault,
        "count": row.count,
        "median recovery": recovery_text(row.recovery_median_seconds),
        "worst": recovery_text(row.recovery_worst_seconds),
        "lost": row.lost,
        "doubled": row.doubled,
    }
