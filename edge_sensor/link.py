"""What the MQTT and HTTP links have in common."""

from __future__ import annotations

from typing import Protocol

from edge_sensor.sending import Message

CONNECT_SECONDS = 10


class LinkEvents(Protocol):
    """What a link tells its owner, in the Network's thread, until it is closed."""

    def link_up(self) -> None: ...

    def link_down(self, problem: str, retry_after: float = 0) -> None: ...

    def link_heard(self, receipts: list[str], commands: list[bytes]) -> None: ...


class Link(Protocol):
    """One connection. It is opened when made, and never reopened: only the outbox resends."""

    @property
    def has_room(self) -> bool: ...

    def send(self, message: Message) -> None: ...

    def acknowledge(self, command_id: str) -> None: ...

    def keep_alive(self) -> None: ...

    def close(self) -> None: ...
