"""`dropless demo`."""

import logging
import signal
import sys
import time
from contextlib import nullcontext

import click
from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.spinner import Spinner
from rich.text import Text

from dropless.options import folder_option, json_option
from dropless.printing import print_json
from simulator.demo import Demo, Result


@click.command()
@json_option
@folder_option
def demo(as_json: bool) -> None:
    """Kill a throwaway stack's processes under a simulated fleet, then count what arrived.

    It never touches a stack of yours, and leaves nothing behind. Exits 1 if a reading is missing or doubled.
    """
    console, start = Console(stderr=as_json, highlight=False, soft_wrap=True), time.monotonic()
    logging.getLogger("edge_sensor").setLevel(logging.ERROR)  # Going offline is the point.
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    def say(text: str) -> None:
        console.print(Text.assemble((f"{time.monotonic() - start:5.1f} s  ", "dim"), text))

    running, spinner = Demo(say), Spinner("dots")
    live = Live(console=console, get_renderable=lambda: _progress(running, spinner), transient=True)
    with live if console.is_interactive else nullcontext():
        result = running.run()
    if as_json:
        rows = result.rows
        counts = {name: getattr(rows, name) for name in rows.__struct_fields__}
        print_json({"ok": result.ok, **counts, "killed": result.killed, "audit": result.audit})
    else:
        _print_result(console, result)
    sys.exit(0 if result.ok else 1)


def _progress(running: Demo, spinner: Spinner) -> RenderableType:
    fleet = running.fleet
    if fleet is None:
        return spinner
    lights = [("● ", "green") if device.connected else ("○ ", "red") for device in fleet.devices]
    return Group(
        Text.assemble("\n", *lights, f" {fleet.connected} of {len(fleet.devices)} devices connected"),
        Text(f"recorded {fleet.recorded:,}   stored {running.stored:,}"),
        ProgressBar(total=max(fleet.recorded, 1), completed=running.stored, width=2 * len(lights)),
    )


def _print_result(console: Console, result: Result) -> None:
    rows, devices = result.rows, result.audit.totals.devices
    verdicts = ", ".join(f"{count} {verdict}" for verdict, count in devices.items() if count)
    console.print(f"\nAudit of {sum(devices.values())} devices: {verdicts}")
    console.print(
        f"recorded {rows.recorded}   stored {rows.stored}   missing {rows.missing}   doubled {rows.doubled}",
        style="bold green" if result.ok else "bold red",
    )
