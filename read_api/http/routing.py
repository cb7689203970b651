"""What every route shares: the key check, a reader, and JSON answers that OpenAPI describes."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, get_type_hints

import msgspec
from fastapi import APIRouter, Depends, Request, Response
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from core import DroplessError
from core.settings import Settings
from read_api import keys
from read_api.database import Reader

Handler = Callable[..., object]

_bearer = HTTPBearer(auto_error=False, description="A key from `dropless key add NAME`.")


class NoKeyError(DroplessError):
    def __init__(self, problem: str) -> None:
        super().__init__(
            problem, hint="run `dropless key add NAME`, and send the key as: Authorization: Bearer KEY"
        )


@dataclass(frozen=True)
class Access:
    """A handler can reach the database through this alone, so none can skip the key check."""

    reader: Reader
    settings: Settings


def _admit(
    request: Request, sent: Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)]
) -> Access:
    if sent is None:
        raise NoKeyError("the request has no key")
    settings: Settings = request.app.state.settings
    reader = Reader(request.app.state.borrow, settings.api.query_seconds)
    if not reader.rows(keys.SQL["check"], {"digest": keys.digest(sent.credentials)}):
        raise NoKeyError("the key is unknown or revoked")
    return Access(reader, settings)


Admitted = Annotated[Access, Depends(_admit)]


def json_response(answer: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(answer), status, media_type="application/json")


class Routes:
    """FastAPI reads the parameters. msgspec writes the answers, which is several times quicker."""

    def __init__(self, tag: str) -> None:
        self.router = APIRouter(prefix="/v1", tags=[tag])
        self.answers: dict[str, Any] = {}  # Each path's type of answer.

    def get(self, path: str, *, answer: object = None) -> Callable[[Handler], Handler]:
        def register(handler: Handler) -> Handler:
            @functools.wraps(handler)
            def respond(**arguments: object) -> Response:
                return json_response(handler(**arguments))

            self.router.add_api_route(path, respond, response_model=None, operation_id=handler.__name__)
            self.answers["/v1" + path.replace(":path", "")] = answer or get_type_hints(handler)["return"]
            return handler

        return register
