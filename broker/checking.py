"""Why is nothing arriving from this device?"""

import time
from datetime import timedelta
from typing import Any

from psycopg.rows import dict_row

from broker.devices import require_in_force
from broker.probing import SQL, Hop, follow_probe
from core import registry
from core.postgres import Connection
from core.registry.changes import require_known, watch_for_denials
from core.settings import Settings

RECENT = timedelta(days=1)
RECENT_FOR_UNKNOWN_CLIENTS = timedelta(minutes=15)
LOG_DELAY_SECONDS = 0.6  # From a line in Mosquitto's log to its row.

Report = dict[str, Any]


def check_device(
    settings: Settings, connection: Connection, name: str, *, timeout: float = 10, watch_seconds: float = 0
) -> Report:
    """`ok` is whether the device is active and the probe passed every hop."""
    require_known(connection, [name])
    if watch_seconds:
        watch_for_denials(connection, timedelta(seconds=watch_seconds))
        require_in_force(connection)
    ready_at = time.monotonic() + watch_seconds + LOG_DELAY_SECONDS
    hops = follow_probe(settings, connection, timeout)
    time.sleep(max(0, ready_at - time.monotonic()))

    def rows(query: str, *arguments: object) -> list[dict[str, Any]]:
        return connection.cursor(row_factory=dict_row).execute(SQL[query], arguments).fetchall()

    [device] = registry.list_devices(connection, name=name)
    events = rows("events", name, RECENT)
    report = device | {
        "ok": device["state"] == "active" and all(hop.ok for hop in hops),
        "hops": hops,
        "connections": [event for event in events if event["kind"] == "connection"],
        "latest_message": next(iter(rows("latest_message", name, device["last_heard_at"])), None),
        "refusals": [event for event in events if event["kind"] != "connection"],
        "refusals_of_unknown_clients": rows("events", "", RECENT_FOR_UNKNOWN_CLIENTS),
        "dead_letters": rows("dead_letters", name, RECENT),
    }
    return report | {"finding": _finding(report, hops)}


def _finding(report: Report, hops: list[Hop]) -> str:
    name, latest, heard_at = report["device"], report["latest_message"], report["last_heard_at"]
    if report["state"] != "active":
        return f"It is revoked. To use it again, run: dropless device add {name}"
    if broken := next((hop for hop in hops if not hop.ok), None):
        return f"The fault is on the server: {broken.detail}"
    # The log's times are whole seconds.
    refusal = next(iter(report["refusals"]), None)
    if refusal and (heard_at is None or refusal["at"] >= heard_at.replace(microsecond=0)):
        return f"It was refused: {refusal['detail']}"
    if latest and latest["fate"] == "dead_letter":
        return "Its latest message arrived, and is a dead letter. See: dropless dead-letters list"
    if latest and latest["fate"] == "unmapped":
        return (
            "Its messages arrive and are stored raw, but no mapping types them. See: dropless mapping infer"
        )
    if heard_at:
        return f"The server works, and last heard from it at {heard_at:%Y-%m-%d %H:%M:%S %Z}."
    if report["connections"]:
        return (
            f"It has logged in, but has published nothing on devices/{name}/... or a granted topic. "
            f"To see what it publishes on, run: dropless device check {name} --watch 60"
        )
    if report["refusals_of_unknown_clients"]:
        cause = report["refusals_of_unknown_clients"][0]["detail"]
        return f"It has never logged in. This may have been it: {cause}"
    return "It has never logged in. Check its host and port, and any firewall on the way."
