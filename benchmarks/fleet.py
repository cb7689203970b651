"""A fleet in the field, all over TLS: HTTP ingest, adding devices, a broker restart, and revoking one."""

import json
import logging
import ssl
import subprocess
import sys
import time
from base64 import b64encode
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from http.client import HTTPSConnection
from pathlib import Path

from broker.devices import Document, add_devices
from core.postgres import connect
from core.settings import Settings
from simulator.fleet import Fleet
from stack.throwaway import kill, throwaway_stack

HTTP_READINGS, HTTP_CLIENTS, HTTP_RATE_MIN = 1_000_000, 8, 50_000
DEVICES, ADD_SECONDS_MAX, BACK_SECONDS_MAX, REVOKE_SECONDS_MAX = 5_000, 10, 30, 2
WAIT_SECONDS = 60


def run(scale: float) -> list[dict]:
    logging.getLogger("edge_sensor").setLevel(logging.ERROR)  # Every device would report the restart.
    with throwaway_stack({"network.host": "localhost"}) as settings:
        return [
            _http(settings, round(HTTP_READINGS * scale), batch=1000),
            _http(settings, round(HTTP_READINGS * scale / 4), batch=100, clients=4 * HTTP_CLIENTS),
            *_fleet(settings, max(round(DEVICES * scale), 2)),
        ]


def _http(settings: Settings, readings: int, *, batch: int, clients: int = HTTP_CLIENTS) -> dict:
    with connect(settings) as connection:
        logins = add_devices(settings, connection, [f"http{batch}-{number}" for number in range(clients)])
    each, now = max(readings // clients // batch, 1), datetime.now(UTC).isoformat()
    reading = {"type": "temperature", "sensor_id": "probe-2", "timestamp": now}
    bodies = [
        json.dumps([reading | {"value": number} for number in range(first, first + batch)]).encode()
        for first in range(0, each * batch, batch)
    ]
    sent = clients * each * batch
    start = time.perf_counter()
    with ThreadPoolExecutor(clients) as threads:
        accepted = sum(threads.map(lambda login: _post_all(settings, login, bodies), logins))
    rate = sent / (time.perf_counter() - start)
    exact = accepted == sent and _stores_exactly(settings, f"http{batch}-%", sent)
    return {
        "work": f"HTTPS ingest: {sent:,} readings, {batch:,} a request, from {clients} devices",
        "measured": f"{rate:,.0f} readings/s" + ("" if exact else ", with a wrong count"),
        "mark": f"{HTTP_RATE_MIN:,} readings/s",
        "met": exact and rate >= HTTP_RATE_MIN,
    }


def _post_all(settings: Settings, login: Document, bodies: list[bytes]) -> int:
    context = ssl.create_default_context(cadata=login["ca_pem"])
    link = HTTPSConnection(login["host"], settings.ingest.port, context=context)
    secret = b64encode(f"{login['username']}:{login['password']}".encode()).decode()
    accepted = 0
    for body in bodies:
        link.request("POST", "/v1/readings", body, {"Authorization": f"Basic {secret}"})
        accepted += json.load(link.getresponse()).get("accepted", 0)
    link.close()
    return accepted


def _fleet(settings: Settings, count: int) -> list[dict]:
    sheet = settings.folder / "fleet.csv"
    sheet.write_text("name,site\n" + "".join(f"tls-{number},{number % 40}\n" for number in range(count)))
    start = time.perf_counter()
    logins = json.loads(_dropless(settings, "device", "add", "--from", str(sheet), "--json"))
    added = time.perf_counter() - start

    with Fleet([_device_file(settings, login) for login in logins]) as fleet:
        connected = _wait(lambda: fleet.connected == count)
        start = time.perf_counter()
        kill(settings, "mosquitto", wait=False)
        _wait(lambda: fleet.connected < count)
        connected = connected and _wait(lambda: _logins_since_start(settings) >= count == fleet.connected)
        back = time.perf_counter() - start
        fleet.start_recording(interval=3, duration=3)
        _wait(lambda: not fleet.recording)
        delivered = fleet.flush(WAIT_SECONDS) and _stores_exactly(settings, "tls-%", fleet.recorded)

        start = time.perf_counter()
        with ThreadPoolExecutor(1) as thread:
            thread.submit(_dropless, settings, "device", "revoke", logins[0]["device"])
            cut = _wait(lambda: not fleet.devices[0].connected)
            revoked = time.perf_counter() - start
        alone = fleet.connected == count - 1
    return [
        _row(f"device add: {count:,} devices from a CSV", added, ADD_SECONDS_MAX, len(logins) == count),
        _row(
            f"{count:,} TLS devices back after SIGKILL of Mosquitto",
            back,
            BACK_SECONDS_MAX,
            connected and delivered,
        ),
        _row(f"device revoke: one of {count:,} connected is cut", revoked, REVOKE_SECONDS_MAX, cut and alone),
    ]


def _logins_since_start(settings: Settings) -> int:
    """By Mosquitto's own account, since a device may not have noticed the crash yet."""
    return settings.log_file("mosquitto").read_text().rpartition(" starting\n")[2].count(" as tls-")


def _device_file(settings: Settings, login: Document) -> Path:
    path = settings.folder / "devices" / f"{login['device']}.json"
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(login))
    return path


def _stores_exactly(settings: Settings, devices: str, expected: int) -> bool:
    with connect(settings) as connection:

        def stored() -> int:
            time.sleep(0.5)
            query = "SELECT count(*) FROM readings.measurements WHERE device LIKE %s"
            return connection.execute(query, [devices]).fetchone()[0]

        return _wait(lambda: stored() >= expected) and stored() == expected


def _dropless(settings: Settings, *arguments: str) -> str:
    return subprocess.check_output(
        [sys.executable, "-m", "dropless", "--dir", settings.folder, *arguments], text=True
    )


def _wait(condition: Callable[[], bool]) -> bool:
    deadline = time.monotonic() + WAIT_SECONDS
    while not (met := condition()) and time.monotonic() < deadline:
        time.sleep(0.05)
    return met


def _row(work: str, seconds: float, seconds_max: float, right: bool) -> dict:
    measured = f"{seconds:.1f} s" + ("" if right else ", with a wrong count")
    return {
        "work": work,
        "measured": measured,
        "mark": f"{seconds_max} s",
        "met": right and seconds <= seconds_max,
    }
