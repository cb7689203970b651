from typing import Any


class Refusal(Exception):
    """An answer other than success. Unless it is a 503, nothing of the request is stored."""

    def __init__(
        self,
        status: int,
        message: str,
        *,
        headers: dict[str, str] | None = None,
        detail: list[dict[str, Any]] | None = None,
    ) -> None:
        super().__init__(message)
        self.status = status
        self.headers = headers
        self.body = {"message": message} | ({"detail": detail} if detail else {})


def try_later(status: int, message: str, seconds: int) -> Refusal:
    return Refusal(status, message, headers={"Retry-After": str(seconds)})
