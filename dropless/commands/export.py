import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, BinaryIO, cast, get_args

import click

from core import DroplessError
from dropless.context import database, stack_settings
from dropless.options import folder_option
from dropless.printing import note, shown
from read_api import export as exporting
from read_api.queries.buckets import parse_width
from read_api.queries.selection import Selection
from read_api.times import AROUND, parse_time, parse_zone, span_around, span_between

FORMATS = get_args(exporting.Format)
_SUFFIXES = {f".{name}": name for name in FORMATS} | {".ndjson": "jsonl"}


@click.command()
@click.option("--device", "devices", multiple=True, metavar="NAME", help="Any of these devices.")
@click.option("--label", "labels", multiple=True, metavar="K=V", help="Devices with all of these labels.")
@click.option("--table", "tables", multiple=True, metavar="NAME", help="measurements, or a mapping's name.")
@click.option("--sensor", "sensors", multiple=True, metavar="NAME", help="Any of these sensors.")
@click.option("--type", "types", multiple=True, metavar="TYPE", help="Any of these types of measurement.")
@click.option("--from", "start", metavar="TIME", help='Such as "2027-01-03 03:40", 2027-01-03T02:40Z or -2h.')
@click.option("--to", "end", metavar="TIME", help="Up to, but not including, this time.")
@click.option("--at", metavar="TIME", help="Around this instant, instead of --from and --to.")
@click.option("--window", metavar="DURATION", help=f"How far to each side of --at.  [default: {AROUND}]")
@click.option("--zone", metavar="ZONE", help="For times with no offset, and for the times written out.")
@click.option("--bucket", metavar="DURATION", help="The minimum, mean and maximum of each such stretch.")
@click.option("--latest", is_flag=True, help="Only the last reading of each series.")
@click.option(
    "--format",
    "file_format",
    type=click.Choice(FORMATS, case_sensitive=False),
    help="[default: by the file's ending, or csv]",
)
@click.option("--json", "file_format", flag_value="jsonl", help="The same as --format jsonl.")
@click.option("-o", "--output", type=click.Path(dir_okay=False, path_type=Path), help="[default: stdout]")
@folder_option
def export(
    start: str | None,
    end: str | None,
    at: str | None,
    window: str | None,
    zone: str | None,
    bucket: str | None,
    latest: bool,
    file_format: exporting.Format | None,
    output: Path | None,
    **selection: Any,
) -> None:
    """Write readings in time order, as CSV, JSON Lines or Parquet. With no options, all of them.

    \b
    dropless export --label site=12 --at "2027-01-03 03:40" --zone Europe/Amsterdam
    dropless export --device pump-7 --from -30d --bucket 1h -o pump-7.parquet
    """
    if at is not None and (start or end):
        raise click.UsageError("give --at, or --from and --to, but not both")
    if window is not None and at is None:
        raise click.UsageError("--window needs --at")
    if latest and bucket:
        raise click.UsageError("give --latest or --bucket, but not both")
    local, now = parse_zone(zone), datetime.now(UTC)
    if at is None:
        span = span_between(start, end, local, now)
    else:
        span = span_around(parse_time(at, local, now), window or AROUND)
    width = None if bucket is None else parse_width(bucket)
    request = exporting.Request(Selection(**selection), span, local or UTC, width, latest)
    file_format = file_format or _format_of(output)
    if file_format == "parquet" and output is None and sys.stdout.isatty():
        raise DroplessError("Parquet is not for a terminal", hint="add: --output FILE.parquet")
    with database(stack_settings(), "api") as connection, _opened(output) as file:
        written = exporting.export(connection, request, file_format, file)
    if output:
        note(f"Wrote {written:,} {'row' if written == 1 else 'rows'} to {output}.")
    elif not written:
        note("No readings match.")


def _format_of(output: Path | None) -> exporting.Format:
    suffix = (output.suffix.lower() if output else "") or ".csv"
    if suffix not in _SUFFIXES:
        raise DroplessError(
            f"{output}: {suffix} names no format",
            hint=f"end it with {', '.join(_SUFFIXES)}, or pass --format",
        )
    return cast(exporting.Format, _SUFFIXES[suffix])


class _Terminal(io.BytesIO):
    """Shows control codes instead of obeying them."""

    def write(self, lines: Any) -> int:
        for line in bytes(lines).splitlines():
            print(shown(line))
        return len(lines)


@contextmanager
def _opened(output: Path | None) -> Iterator[BinaryIO]:
    """A file gets its name only once it is whole."""
    if output is None:
        yield _Terminal() if sys.stdout.isatty() else sys.stdout.buffer
        sys.stdout.flush()
    elif output.exists() and not output.is_file():  # A pipe or a device must not be replaced.
        with output.open("wb") as file:
            yield file
    else:
        target = output.resolve()
        partial = target.with_name(f".{target.name}.{os.getpid()}.partial")
        try:
            with partial.open("xb") as file:
                yield file
            partial.replace(target)
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(output)) from None
        finally:
            partial.unlink(missing_ok=True)
