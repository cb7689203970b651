"""The HTTP routes."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from typing import Annotated, Any

from fastapi import Depends, FastAPI, Request, Response
from fastapi.responses import JSONResponse
from fastapi.security import HTTPBasic, HTTPBasicCredentials
from prometheus_client import CollectorRegistry, Counter
from starlette.requests import ClientDisconnect

from bridge.http.admission import Admission
from bridge.http.confirming import RETRY_AFTER_SECONDS, Confirmer
from bridge.http.readings import batch_schema, checked_payloads
from bridge.http.refusal import Refusal, try_later
from core.contract import MQTT_PACKET_BYTES_MAX, parse_outbox_topic
from core.registry import Follower
from core.registry.passwords import password_matches
from core.settings.field import Ingest
from edge_sensor.protocol import AUDIT_CHANNEL, LINES_MAX, NAME_PATTERN, TELEMETRY_CHANNEL

BODY_SECONDS_MAX = 900  # A full outbox message at 1 kB/s.

_REFUSALS: dict[int | str, dict[str, Any]] = {
    401: {"description": "The username or password is wrong, or revoked."},
    408: {"description": "The body did not arrive in time."},
    413: {"description": "Too large. Send it in parts."},
    415: {"description": "The body is compressed."},
    422: {"description": "Invalid. `message` says where, and nothing was stored."},
    429: {"description": "Over this device's rate. Wait for Retry-After."},
    503: {"description": "Not confirmed. Wait for Retry-After, and send the same request again."},
}
Credentials = Annotated[HTTPBasicCredentials | None, Depends(HTTPBasic(auto_error=False))]


class Door:
    """What every request passes before its body is looked at."""

    def __init__(self, settings: Ingest, follower: Follower, confirmer: Confirmer) -> None:
        self._follower, self._confirmer = follower, confirmer
        self._admission = Admission(settings.requests_per_second)

    def device(self, request: Request, credentials: HTTPBasicCredentials | None) -> str:
        if self._follower.snapshot.version < 0:
            raise try_later(503, "the list of devices has not been read yet", RETRY_AFTER_SECONDS)
        login = self._follower.logins.get(credentials.username) if credentials else None
        request.state.device = login.device if login else ""
        if not (login and credentials and password_matches(credentials.password, login.password_hash)):
            raise Refusal(
                401,
                "wrong or revoked username or password; give the device's own as Basic auth",
                headers={"WWW-Authenticate": 'Basic realm="dropless"'},
            )
        self._follower.note_use(login.username)
        request.state.username = login.username
        return login.device

    @asynccontextmanager
    async def body(self, request: Request, bytes_max: int) -> AsyncIterator[bytes]:
        """It counts against the limits on memory until the block ends."""
        device = request.state.device
        self._admission.admit(device, time.monotonic())
        too_large = Refusal(413, f"the body is over {bytes_max} bytes; send it in parts")
        if int(request.headers.get("content-length", 0)) > bytes_max:
            raise too_large
        if request.headers.get("content-encoding", "identity").lower() != "identity":
            raise Refusal(415, "send the body uncompressed")
        self._confirmer.require_room()
        received = bytearray()
        held = 0
        try:
            try:
                async with asyncio.timeout(BODY_SECONDS_MAX):
                    async for chunk in request.stream():
                        if held + len(chunk) > bytes_max:
                            raise too_large
                        self._admission.hold(device, len(chunk))
                        held += len(chunk)
                        received += chunk
            except (TimeoutError, ClientDisconnect):
                raise Refusal(408, "the body did not arrive whole") from None
            if request.state.username not in self._follower.logins:
                self.device(request, None)  # Revoked while it was sending.
            body = bytes(received)
            received.clear()
            yield body
        finally:
            self._admission.release(device, held)


def make_app(
    settings: Ingest,
    follower: Follower,
    confirmer: Confirmer,
    health: Callable[[], dict[str, object]],
    registry: CollectorRegistry,
) -> FastAPI:
    app = FastAPI(title="dropless ingest", version="1", docs_url=None, redoc_url=None)
    door = Door(settings, follower, confirmer)
    requests = Counter("dropless_ingest_requests_total", "Requests answered.", ["status"], registry=registry)
    accepted = Counter("dropless_ingest_readings_total", "Readings that Kafka confirmed.", registry=registry)
    for status in (200, 204, *_REFUSALS):
        requests.labels(status)

    @app.exception_handler(Refusal)
    async def refuse(request: Request, refusal: Refusal) -> Response:
        requests.labels(refusal.status).inc()
        device = getattr(request.state, "device", "")
        follower.note_event(device, f"http {refusal.status}", str(refusal), datetime.now(UTC))
        return JSONResponse(refusal.body, refusal.status, refusal.headers)

    @app.post("/v1/readings", responses=_REFUSALS, openapi_extra=_takes("application/json", batch_schema()))
    async def readings(
        request: Request, credentials: Credentials, channel: str = TELEMETRY_CHANNEL
    ) -> dict[str, int]:
        """Store an array of readings, all or none. Give each an `id`, and a retry stores nothing twice."""
        device = door.device(request, credentials)
        if not NAME_PATTERN.fullmatch(channel) or channel == AUDIT_CHANNEL:
            raise Refusal(422, f"the channel must be up to 64 letters, digits and _ . -, not {AUDIT_CHANNEL}")
        async with door.body(request, settings.body_megabytes * 1_000_000) as body:
            count, payloads = checked_payloads(body)
            await confirmer.store([(f"devices/{device}/{channel}", payload) for payload in payloads])
        requests.labels(200).inc()
        accepted.inc(count)
        return {"accepted": count}

    @app.post(
        "/v1/outbox/{channel}/{stream}/{first}-{last}",
        status_code=204,
        responses=_REFUSALS,
        openapi_extra=_takes("application/x-ndjson", {"type": "string"}),
    )
    async def outbox(
        request: Request, credentials: Credentials, channel: str, stream: str, first: str, last: str
    ) -> None:
        """Store an outbox's message, one reading a line. Success is its receipt, whatever the lines hold."""
        topic = f"outbox/{door.device(request, credentials)}/{channel}/{stream}/{first}-{last}"
        if not (run := parse_outbox_topic(topic)):
            raise Refusal(422, f"the path must name a channel, a stream and up to {LINES_MAX} numbers from 1")
        async with door.body(request, MQTT_PACKET_BYTES_MAX - len(topic)) as body:
            await confirmer.store([(topic, body)])
        requests.labels(204).inc()
        accepted.inc(0 if channel == AUDIT_CHANNEL else run.last - run.first + 1)

    @app.get("/health", name="health")
    async def report_health() -> Response:
        """200 while readings are being taken, else 503."""
        ok = health()["ok"]  # The reason names internal addresses, so only the metrics port gives it.
        return JSONResponse({"ok": ok}, 200 if ok else 503)

    return app


def _takes(media_type: str, schema: dict[str, Any]) -> dict[str, Any]:
    return {"requestBody": {"required": True, "content": {media_type: {"schema": schema}}}}
