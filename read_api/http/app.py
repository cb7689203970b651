"""Puts the routes, the errors, OpenAPI and the console's files together."""

import logging
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import msgspec
import psycopg
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from prometheus_client import CollectorRegistry, Counter, Histogram
from starlette.exceptions import HTTPException
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from core import DroplessError
from core.postgres import Connection
from core.settings import Settings
from read_api.database import NotFoundError, TooSlowError
from read_api.http import fleet, messages, readings
from read_api.http.routing import NoKeyError, json_response

log = logging.getLogger(__name__)

_ROUTES = (readings.routes, fleet.routes, messages.routes)
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)
_HEADERS = [
    (b"content-security-policy", _POLICY.encode()),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"no-referrer"),
    (b"cross-origin-opener-policy", b"same-origin"),
]


@dataclass
class Error:
    error: str


def build_app(
    settings: Settings, borrow: Callable[[], AbstractContextManager[Connection]], registry: CollectorRegistry
) -> ASGIApp:
    # FastAPI's pages for browsing OpenAPI load their scripts from the network.
    app = FastAPI(title="dropless read API", version=version("dropless"), docs_url=None, redoc_url=None)
    app.state.settings, app.state.borrow = settings, borrow
    for routes in _ROUTES:
        app.include_router(routes.router)
    for kind in (DroplessError, RequestValidationError, HTTPException, psycopg.Error):
        app.add_exception_handler(kind, _refuse)
    _describe_answers(app.openapi())
    app.mount("/", StaticFiles(packages=[("read_api", "console")], html=True))
    return _Edge(app, registry)


def _describe_answers(document: dict[str, Any]) -> None:
    answers = {path: answer for routes in _ROUTES for path, answer in routes.answers.items()}
    (error, *schemas), document["components"]["schemas"] = msgspec.json.schema_components(
        [Error, *answers.values()], ref_template="#/components/schemas/{name}"
    )
    for path, schema in zip(answers, schemas, strict=True):
        document["paths"][path]["get"]["responses"] = {
            status: {"description": description, "content": {"application/json": {"schema": body}}}
            for status, description, body in (("200", "The answer", schema), ("default", "A refusal", error))
        }


async def _refuse(request: Request, error: Exception) -> Response:
    status, text = _explain(error)
    if isinstance(error, psycopg.Error):
        log.warning("%s: %s", request.url.path, str(error).partition("\n")[0])
    response = json_response(Error(text), status)
    if status == 401:
        response.headers["www-authenticate"] = "Bearer"
    return response


def _explain(error: Exception) -> tuple[int, str]:
    match error:
        case DroplessError():
            return {NoKeyError: 401, NotFoundError: 404, TooSlowError: 504}.get(type(error), 400), str(error)
        case RequestValidationError():
            first = error.errors()[0]
            problem = "there is no such parameter" if first["type"] == "extra_forbidden" else first["msg"]
            return 400, f"{first['loc'][1]}: {problem}; see /openapi.json"
        case HTTPException():
            return error.status_code, f"{error.detail}; see /openapi.json"
        case psycopg.OperationalError():
            return 503, "PostgreSQL is busy or does not answer; try again, or see: dropless status"
    return 500, "PostgreSQL refused the query; see: dropless logs api"


class _Edge:
    """Gives every answer its protective headers, and counts it."""

    def __init__(self, app: ASGIApp, registry: CollectorRegistry) -> None:
        self._app = app
        self._requests = Counter("dropless_api_requests", "Requests answered.", ["status"], registry=registry)
        self._seconds = Histogram("dropless_api_request_seconds", "Time to answer.", registry=registry)
        for status in ("2xx", "3xx", "4xx", "5xx"):
            self._requests.labels(status)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began = time.monotonic()
        caching = b"no-store" if scope["path"].startswith("/v1/") else b"no-cache"

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS, (b"cache-control", caching)]
                self._requests.labels(f"{message['status'] // 100}xx").inc()
                self._seconds.observe(time.monotonic() - began)
            await send(message)

        app = self._app
        if "\0" in scope["path"] or b"%00" in scope["query_string"]:  # PostgreSQL's text cannot hold one.
            app = json_response(Error("the address holds a NUL character; remove it"), 400)
        await app(scope, receive, send_with_headers)
