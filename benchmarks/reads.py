"""Questions through the read API, and export, on 20 million stored readings in 550 daily partitions."""

import http.client
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any
from urllib.parse import urlencode
from zoneinfo import ZoneInfo

import psutil
import pyarrow.parquet

from benchmarks.loading import BUSY_SITE, FAST_DEVICE, SITE_DEVICES, TYPES, device_name, load_history
from core.postgres import connect
from core.settings import Settings
from read_api.keys import add_key
from stack.throwaway import throwaway_stack

READINGS = 20_000_000
DEVICES = 10_000
ROUNDS = 9  # The median is reported. Where it can, each round asks about something else.
EXPORT_BYTES_MAX = 250_000_000
ZONE = "Europe/Amsterdam"
DROPLESS = [sys.executable, "-m", "dropless"]

Result = dict[str, Any]


class Client:
    def __init__(self, settings: Settings) -> None:
        with connect(settings) as connection:
            self._headers = {"Authorization": f"Bearer {add_key(connection, 'benchmark')}"}
        self._http = http.client.HTTPConnection(settings.api.bind, settings.api.port)

    def items(self, path: str, **parameters: object) -> list[dict[str, Any]]:
        self._http.request("GET", f"/v1/{path}?{urlencode(parameters)}", headers=self._headers)
        answer = json.load(self._http.getresponse())
        assert "items" in answer, answer
        return answer["items"]


def run(scale: float) -> list[Result]:
    results = [timed("`dropless --help`", 200, lambda _: len(_help().splitlines()) > 20, True)]
    with throwaway_stack() as settings:
        stored = load_history(settings, round(READINGS * scale), DEVICES)
        results += _questions(Client(settings), f"{stored / 1e6:.1f} million readings")
        results += [_export(settings, ending) for ending in ("csv", "jsonl", "parquet")]
    return results


def _help() -> bytes:
    return subprocess.run([*DROPLESS, "--help"], capture_output=True, check=True).stdout


def _midnight() -> datetime:
    return datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)


def _questions(client: Client, size: str) -> list[Result]:
    yesterday = _midnight() - timedelta(days=1)
    site_series = SITE_DEVICES * len(TYPES)

    def around(round_: int) -> int:
        at = yesterday.replace(hour=3 + round_, minute=40).astimezone(ZoneInfo(ZONE))
        question = {"label": f"site={BUSY_SITE}", "at": f"{at:%F %R}", "zone": ZONE, "limit": 10_000}
        return len(client.items("around", **question))

    def latest(round_: int) -> int:
        return len(client.items("latest", label=f"site={BUSY_SITE + 100 * round_}"))

    def chart(round_: int) -> int:
        start = yesterday - timedelta(days=round_ % 2)
        question = {"device": device_name(FAST_DEVICE), "type": TYPES[round_ % len(TYPES)], "bucket": "5m"}
        day = {"from": start.isoformat(), "to": (start + timedelta(days=1)).isoformat()}
        return sum(bucket["count"] for bucket in client.items("buckets", **question, **day))

    def fleet(_round: int) -> int:
        return len(client.items("devices", limit=DEVICES))

    def search(round_: int) -> int:
        return len(client.items("devices", q=f"site={100 + round_}", limit=50))

    # Ten minutes with both ends, at one message in 10 s: the first device's messages fall on both.
    in_window = (SITE_DEVICES * 60 + 1) * len(TYPES)
    return [
        timed(f"What a site did at 03:40 ({in_window:,} rows), among {size}", 50, around, in_window),
        timed(f"A site's latest values ({site_series} series), among {size}", 50, latest, site_series),
        timed(f"A day's chart of 86,400 readings, among {size}", 200, chart, 86_400),
        timed(f"The fleet list, all {DEVICES:,} devices in one page", 300, fleet, DEVICES),
        timed(f"A search of {DEVICES:,} devices", 300, search, SITE_DEVICES),
    ]


def timed(work: str, mark_ms: int, ask: Callable[[int], object], expected: object) -> Result:
    times = []
    for round_ in range(ROUNDS):
        began = time.perf_counter()
        answer = ask(round_)
        times.append((time.perf_counter() - began) * 1000)
        assert answer == expected, f"{work}: got {answer}, not {expected}"
    median = statistics.median(times)
    measured = f"{median:.0f} ms (slowest of {ROUNDS}: {max(times):.0f} ms)"
    return {"work": work, "measured": measured, "mark": f"{mark_ms} ms", "met": median <= mark_ms}


def _export(settings: Settings, ending: str) -> Result:
    start = _midnight() - timedelta(hours=12)
    with connect(settings) as connection:
        [(stored,)] = connection.execute(
            "SELECT count(*) FROM readings.measurements WHERE time >= %s", [start]
        )
    path = settings.folder / f"export.{ending}"
    command = [*DROPLESS, "--dir", settings.folder, "export", "--from", start.isoformat(), "-o", path]
    began, peak = time.perf_counter(), 0
    with psutil.Popen(command, stderr=subprocess.PIPE) as process:
        while process.poll() is None:
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.05)
        assert process.returncode == 0, process.stderr.read()
    seconds = time.perf_counter() - began
    if ending == "parquet":
        written = pyarrow.parquet.read_metadata(path).num_rows
    else:
        with path.open("rb") as lines:
            written = sum(1 for _ in lines) - (ending == "csv")
    path.unlink()
    assert written == stored, f"exported {written} of {stored} readings"
    return {
        "work": f"`dropless export` of {stored:,} readings from {DEVICES:,} devices, as {ending}",
        "measured": f"{stored / seconds:,.0f} readings/s in {peak / 1e6:.0f} MB",
        "mark": f"{EXPORT_BYTES_MAX / 1e6:.0f} MB",
        "met": peak <= EXPORT_BYTES_MAX,
    }
