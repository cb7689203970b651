"""`dropless history`."""

import sys
from dataclasses import asdict

import click
from rich.filesize import decimal

from dropless.context import database, stack_settings
from dropless.options import folder_option, json_option
from dropless.printing import note, print_json, print_table
from writer.history.sizes import Size, sizes
from writer.history.tending import tend_now


@click.command()
@click.option("--pack", is_flag=True, help="First pack what is old enough, and delete what has expired.")
@json_option
@folder_option
def history(pack: bool, as_json: bool) -> None:
    """Show what history takes on disk.

    The writers do the work of --pack in the background. It is safe to stop at any point.
    """
    settings = stack_settings()
    with database(settings) as connection:
        done = tend_now(settings) if pack else None
        found = sizes(connection)
    if as_json:
        print_json({"tables": found} | (asdict(done) if done else {}))
    else:
        print_table([_row(size) for size in found])
        if done:
            print(f"\nPacked {done.rows_packed:,} rows; {done.rows_expired:,} expired.")
    if done and done.held_up:
        note("A long query or transaction kept some of the work waiting. The next round will finish it.")
    if done and done.failures:
        sys.exit("\n".join(f"dropless: {failure}" for failure in sorted(done.failures)))


def _row(size: Size) -> dict[str, object]:
    return {
        "view": size.view,
        "days as rows": f"{size.unpacked_days:,}",
        "their size": decimal(size.unpacked_bytes),
        "packed rows": f"{size.packed_rows:,}",
        "packed size": decimal(size.packed_bytes),
        "bytes a packed row": f"{size.packed_bytes / size.packed_rows:,.0f}" if size.packed_rows else None,
    }
