"""`dropless status`."""

import io
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, redirect_stdout, suppress
from typing import TypeVar

import click
from rich.filesize import decimal

from dropless.context import stack_settings
from dropless.options import folder_option, json_option
from dropless.printing import json_text, print_json, print_table, shown
from monitoring.audit import Totals
from monitoring.signals import Broker, Disk, Fleet, Lag, Signals
from stack.checkup import Checkup, Status

Part = TypeVar("Part")

_WATCH_SECONDS = 2
_PARTITIONS_SHOWN_MAX = 10


@click.command()
@click.option("--watch", is_flag=True, help="Keep it up to date until Ctrl-C. With --json, a line each time.")
@json_option
@folder_option
def status(watch: bool, as_json: bool) -> None:
    """Show the services, and whether data is flowing.

    Exits 1 when the stack is unhealthy.
    """
    with closing(Checkup(stack_settings())) as checkup:
        found = checkup.take()
        if watch:
            with suppress(KeyboardInterrupt):
                while True:
                    _show_again(found, as_json)
                    time.sleep(_WATCH_SECONDS)
                    found = checkup.take()
        elif as_json:
            print_json(found)
        else:
            _print_status(found)
    sys.exit(0 if found.ok else 1)


def _show_again(found: Status, as_json: bool) -> None:
    if as_json:
        print(json_text(found), flush=True)
        return
    with redirect_stdout(io.StringIO()) as screen:  # Written in one piece, so that it does not flicker.
        _print_status(found)
    click.clear()
    print(screen.getvalue(), f"{found.signals.measured_at.astimezone():%X}", sep="\n", flush=True)


def _print_status(found: Status) -> None:
    print_table(
        [
            {"service": name, "state": service.state, "pid": service.pid, "address": service.address}
            for name, service in found.services.items()
        ]
    )
    if found.signals.disk:  # Anything was measured.
        print()
        for name, text in _signal_lines(found.signals):
            print(f"{name:<14}{text}")
    print()
    for warning in found.warnings:
        click.secho(f"warning: {shown(warning)}", fg="yellow", color=_is_terminal())
    for problem in found.problems:
        click.secho(f"problem: {shown(problem)}", fg="red", color=_is_terminal())
    click.secho(
        "Healthy." if found.ok else "Unhealthy.", fg="green" if found.ok else "red", color=_is_terminal()
    )


def _is_terminal() -> bool:
    return sys.__stdout__ is not None and sys.__stdout__.isatty()


def _signal_lines(signals: Signals) -> Iterator[tuple[str, str]]:
    flow, fleet = signals.flow, signals.fleet
    yield (
        "rows",
        _known(flow, "{0.rows_per_minute:,} a minute, from {0.messages_per_minute:,} messages".format),
    )
    yield "dead letters", _known(flow, "{0.dead_letters_last_hour:,} in the last hour".format)
    yield "unmapped", _known(flow, "{0.unmapped_last_hour:,} in the last hour".format)
    yield "lag", _known(signals.lag, lambda lag: f"{lag.messages:,} messages, {_duration(lag.seconds)}")
    yield from (("", line) for line in _partition_lines(signals.lag))
    yield "devices", _known(fleet, _devices)
    yield (
        "backlog",
        _known(fleet, "{0.backlog_readings:,} readings in {0.devices_with_backlog:,} outboxes".format),
    )
    yield "audit", _known(signals.audit, _verdicts)
    yield "broker", _known(signals.broker, _drops)
    yield "disk", _known(signals.disk, _disk)


def _known(part: Part | None, describe: Callable[[Part], str]) -> str:
    return "unknown" if part is None else describe(part)


def _partition_lines(lag: Lag | None) -> Iterator[str]:
    worst_first = sorted(lag.partitions if lag else [], key=lambda each: -(each.seconds or 0))
    for each in [each for each in worst_first if each.messages][:_PARTITIONS_SHOWN_MAX]:
        age = "" if each.seconds is None else f", {_duration(each.seconds)}"
        yield f"{each.topic} {each.partition}: {each.messages:,} messages{age}"


def _devices(fleet: Fleet) -> str:
    counts = f"{fleet.live:,} live, {fleet.silent:,} silent, {fleet.never_heard:,} never heard"
    heard = fleet.live or fleet.silent
    return f"{counts}; longest silence {_duration(fleet.longest_silence_seconds)}" if heard else counts


def _verdicts(totals: Totals) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in totals.devices.items() if count) or "no devices"


def _drops(broker: Broker) -> str:
    if broker.broker_dropped is None:
        return "has not said whether it drops messages"
    return f"reports {broker.broker_dropped:,} dropped messages"


def _disk(disk: Disk) -> str:
    forecast = "" if disk.days_until_full is None else f", full in {disk.days_until_full:,.0f} days"
    return f"{decimal(disk.free_bytes)} free{forecast}"


def _duration(seconds: float) -> str:
    for unit, length in (("days", 86_400), ("h", 3_600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.0f} {unit}"
    return f"{seconds:.1f} s"
